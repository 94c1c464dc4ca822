"""Stands in for pytest, so that many slots fit on one machine. It takes the tests and their seconds."""

import json
import os
import socket
import sys
import time

count, seconds = int(sys.argv[1]), float(sys.argv[2])
connection = socket.socket(socket.AF_UNIX)
connection.connect(json.loads(os.environ["CI_GUARDS_PYTEST"])["socket"])
answers = connection.makefile()


def send(*events: dict[str, object]) -> None:
    connection.sendall("".join(json.dumps(event) + "\n" for event in events).encode())


names = [f"tests/unit/test_model_{n // 20}.py::test_forward[{n}]" for n in range(count)]
suite: dict[str, object] = {"names": names, "lines": [1] * count, "groups": [0] * count, "gpus": {}, "folder": "."}
suite.update({key: [] for key in ("failed_before", "program", "arguments", "options")})
send({"suite": {**suite, "is_broken": False, "has_coverage": False, "has_coverage_limit": False}}, {"take": None})
del names, suite
while name := json.loads(answers.readline()).get("run"):
    time.sleep(seconds)
    send({"result": {"name": name, "outcome": "passed", "seconds": seconds}}, {"take": None})
