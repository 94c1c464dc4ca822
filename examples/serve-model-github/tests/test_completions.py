import json
import os
import urllib.request


def test_the_model_completes_a_prompt():
    url = f"http://127.0.0.1:{os.environ['CI_GUARDS_SERVICE_PORT']}/v1/completions"
    body = {"model": os.environ["MODEL"], "prompt": "The capital of France is", "temperature": 0}
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=60) as reply:
        assert "Paris" in json.load(reply)["choices"][0]["text"]
