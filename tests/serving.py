"""A real `edge-clad serve` process, and waiting for what it does."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from edge_clad.storage.database import writing

EAGER = ("--line", Path(__file__).with_name("line") / "eager.toml")
"""Options for a server that learns."""


def eventually(answer, timeout_s=60, every_s=0.03):
    deadline = time.monotonic() + timeout_s
    while not (found := answer()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every_s)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def rename_product(station, old, new):
    """Much quicker than learning one of that name."""
    with writing(station.home) as stored:
        manifest = stored.manifest()
        products = (each.model_copy(update={"name": new}) if each.name == old else each for each in manifest.products)
        stored.save(manifest.model_copy(update={"products": tuple(products)}))


def shared_server(home, folder, *options, **environment):
    """On a copy of a station, for the tests of a module, whose fixtures come before each test's own environment."""
    unset = {name: "" for name in os.environ if name.startswith("EDGE_CLAD_") and name != "EDGE_CLAD_BACKBONE"}
    options = ("--home", shutil.copytree(home, folder / "home"), "--device", "pc", *options)
    return Served(folder, options, unset | environment)


class Served(httpx.Client):
    def __init__(self, folder, options, environment):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "edge_clad", "serve", *map(str, options)]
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
        return eventually(lambda: (job := self.get("/job").json())["state"] != "running" and job, 180, 0.1)
