"""A real `edge-clad serve` process, and waiting for what it does."""

import os
import socket
import subprocess
import sys
import tempfile
import time

import httpx


def eventually(answer, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (found := answer()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Served(httpx.Client):
    def __init__(self, folder, options, environment, subcommand="serve"):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "edge_clad", subcommand, *map(str, options)]
        command += [] if "--port" in options else ["--port", "0"]
        self.process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, stderr=self._errors, text=True
        )
        self.url = self.process.stdout.readline().removeprefix("Serving on ").strip()
        assert self.url, self.errors()
        super().__init__(base_url=self.url, timeout=60, trust_env=False)

    def __exit__(self, *error):
        self.stop()
        assert "Traceback" not in self.errors()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def inspect(self, body, **query):
        return self.post("/inspect", content=body, params=query).json()

    def finished_job(self):
        return eventually(lambda: (job := self.get("/job").json())["state"] != "running" and job, 180)
