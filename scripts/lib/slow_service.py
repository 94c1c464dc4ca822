"""The benchmarks' stand-in for a web service, on 127.0.0.1:8080."""

import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve(reply: Callable[[str, str], str], log: str) -> None:
    """Answers each GET after 100 ms with `reply(path, last segment)`, and adds its URL to `log`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            with open(log, "a") as requests:
                print(f"http://127.0.0.1:8080{self.path}", file=requests)
            time.sleep(0.1)
            body = reply(self.path, self.path.split("?")[0].rsplit("/", 1)[1])
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    ThreadingHTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
