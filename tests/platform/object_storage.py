"""A real S3 server on loopback: SeaweedFS, which `make out/seaweedfs` installs."""

import json
import os
import shutil
import signal
import socket
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import pytest
from pyarrow.fs import FileSelector, S3FileSystem

from tests.platform.services import HOST, run_process, wait_until

ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"
READ_ONLY_ACCESS_KEY = "dummy-reader-key"
_REGION = "us-east-1"
_INSTALLED_PROGRAM = Path(__file__).parents[2] / "out/seaweedfs/bin/weed"


@dataclass(frozen=True)
class S3Server:
    process: Popen
    port: int

    @property
    def environment(self):
        """The variables under which a process reaches this server, and no other."""
        endpoint = f"http://{HOST}:{self.port}"
        return {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": _REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_METADATA_ENDPOINT": endpoint,  # deltalake's last resort, which ignores the variable above
        }

    def connect(self, **options):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        options |= {"region": _REGION, "scheme": "http", "endpoint_override": f"{HOST}:{self.port}"}
        return S3FileSystem(access_key=ACCESS_KEY, secret_key=SECRET_KEY, allow_bucket_creation=True, **options)

    def create_bucket(self, name):
        self.connect().create_dir(name)
        return f"s3://{name}"

    def upload(self, directory, uri):
        filesystem = self.connect()
        for path in filter(Path.is_file, directory.rglob("*")):
            key = f"{uri.removeprefix('s3://')}/{path.relative_to(directory)}"
            with filesystem.open_output_stream(key, compression=None) as stream:
                stream.write(path.read_bytes())
        return uri

    def download(self, uri, directory):
        filesystem, prefix = self.connect(), uri.removeprefix("s3://")
        for info in filesystem.get_file_info(FileSelector(prefix, recursive=True)):
            if info.is_file:
                path = directory / Path(info.path).relative_to(prefix)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(filesystem.open_input_file(info.path).read())
        return directory

    def stop(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def find_s3_program():
    """Return the path of SeaweedFS's executable, or None if it is not installed."""
    return _INSTALLED_PROGRAM if _INSTALLED_PROGRAM.exists() else shutil.which("weed")


@contextmanager
def start_s3_server(directory):
    """Start a server that stores its data in `directory`, and yield it once it accepts writes."""
    if not (program := find_s3_program()):
        report = pytest.fail if os.environ.get("ICUFLOW_REQUIRE_TEST_DATA") else pytest.skip
        report("SeaweedFS is not installed: run `make out/seaweedfs`")
    (directory / "data").mkdir(parents=True)
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET_KEY}], "actions": actions}
        for key, actions in {ACCESS_KEY: ["Admin"], READ_ONLY_ACCESS_KEY: ["Read", "List"]}.items()
    ]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    services = [f"{service}.port{kind}" for service in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(services, _find_free_ports(len(services)), strict=True))
    command = [program, "-logtostderr", "server", "-s3", "-dir=data", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += [f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", "-master.telemetry=false"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=1000", "-volume.minFreeSpace=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    log, environment = directory / "seaweedfs.log", {"PATH": os.defpath, "HOME": str(directory)}
    with run_process(command, log, environment) as process:
        server = S3Server(process, ports["s3.port"])
        wait_until(lambda: _accepts_writes(server), process, log)
        yield server


def _find_free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def _accepts_writes(server):
    socket.create_connection((HOST, server.port)).close()
    server.create_bucket("probe")
    with server.connect().open_output_stream("probe/probe") as stream:
        stream.write(b"probe")
    return True
