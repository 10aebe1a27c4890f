"""A real S3 server on loopback. tests/conftest.py sees to it that no other can be reached."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path
from unittest import mock

import pytest
import s3fs

from tests.broker import free_ports
from tests.broker.topic import wait_until
from tests.end_to_end.workspace import Workspace
from tests.s3.proxy import running_proxy

KEY, SECRET = "test-key", "test-secret-never-shown"
_CACHED = Path(__file__).parents[2] / ".cache/seaweedfs/bin"


def _environment(folder, port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "XDG_STATE_HOME": str(folder / "state"),
    }


def _start(weed, folder, ports):
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    flags = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
    flags |= {"s3": "true", "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
    flags |= {"master.peers": "none", "master.volumeSizeLimitMB": 256, "volume.max": 20}
    flags |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    for n, part in enumerate(("s3", "master", "volume", "filer")):
        flags |= {f"{part}.port": ports[2 * n], f"{part}.port.grpc": ports[2 * n + 1]}
    with (folder / "log").open("w") as log:
        command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    weed = shutil.which("weed") or shutil.which("weed", path=_CACHED)
    if not weed:
        pytest.skip("The S3 tests need SeaweedFS's `weed`, which .ci/run installs.")
    folder, ports = tmp_path_factory.mktemp("seaweedfs"), free_ports(8)
    with (
        mock.patch.dict(os.environ, _environment(folder, ports[0])),
        _start(weed, folder, ports) as process,
    ):

        def listens():
            log = (folder / "log").read_text()
            assert process.poll() is None, log
            return "Start Seaweed S3 API Server" in log

        try:
            wait_until(listens, "SeaweedFS to start", timeout=180)
            s3fs.S3FileSystem(skip_instance_cache=True).mkdir("models")
            yield process
        finally:
            process.kill()


@pytest.fixture
def s3(server):
    return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)


@pytest.fixture
def url(server):
    """Of a model directory that does not exist yet."""
    return f"s3://models/{uuid.uuid4().hex}"


@pytest.fixture
def workspace(tmp_path, url):
    workspace = Workspace(tmp_path)
    workspace.model = url
    return workspace


@pytest.fixture
def proxy(server, monkeypatch):
    """Clients that are made from here on reach the server through it."""
    with running_proxy(os.environ["AWS_ENDPOINT_URL"]) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{running.server_port}")
        yield running
