"""A real `driftline serve` on loopback, and a small client for it."""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path


class Client:
    """A connection to the server at `port`, which sends `headers` with each request."""

    def __init__(self, port, **headers):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.headers = {"Content-Type": "application/json", **headers}

    def send_request(self, path, body=None, **headers):
        """GET `path`, or POST `body` to it, with further `headers`. Return the status code and the content."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        try:
            self.connection.request("GET" if body is None else "POST", path, data, self.headers | headers)
            response = self.connection.getresponse()
            text = response.read().decode()
        except BaseException:
            self.connection.close()
            raise
        return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text

    def call_route(self, path, body=None):
        """Return the content of the response to `path` and `body`, which must have the status code 200."""
        status_code, content = self.send_request(path, body)
        assert status_code == 200, content
        return content

    def predict_rows(self, ids, rows):
        """Return the predictions for `rows`, which have `ids`."""
        body = {"rows": [{"id": id, "features": row} for id, row in zip(ids, rows, strict=True)]}
        return self.call_route("/v1/predict", body)["predictions"]

    def send_labels(self, ids, labels):
        """Send the `labels` of the rows `ids`, and return the receipt."""
        body = {"labels": [{"id": id, "label": label} for id, label in zip(ids, labels, strict=True)]}
        return self.call_route("/v1/labels", body)


class Server:
    """A server on `state_directory` with further `options`, which the Python arguments `command` start."""

    def __init__(self, state_directory, *options, command=("-m", "driftline", "serve")):
        self.arguments = ["--state", str(state_directory), *map(str, options)]
        self.command = [sys.executable, *command, *self.arguments]
        self.port, self.process = 0, None

    def start(self):
        """Start the server, and return once it listens. A restart keeps the port."""
        with tempfile.NamedTemporaryFile() as log:
            self.process = subprocess.Popen([*self.command, "--port", str(self.port)], stderr=log)
            while not (match := re.search(r"http://127.0.0.1:(\d+)", output := Path(log.name).read_text())):
                assert self.process.poll() is None, output
                time.sleep(0.02)
        self.port = int(match[1])
        return self

    def create_client(self, **headers):
        """Return a client that sends `headers`."""
        return Client(self.port, **headers)

    def terminate(self):
        """Send SIGTERM, and wait for the exit."""
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        """Send SIGKILL, and wait for the exit."""
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
