"""Real servers on loopback, each in a process group of its own that ends with the test."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pyspark

HOST = "127.0.0.1"
FAST_STARTUP_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
"""The tests' JVMs run too briefly for the optimizing compiler to pay off."""
SPARK_HOME = Path(pyspark.__file__).parent


def find_free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def fetch_url(url, body=None):
    request = Request(url, body, {"Content-Type": "application/json"} if body else {})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return response.read()


@contextmanager
def run_process(command, log, environment=None):
    with log.open("w") as stream:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=stream,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            env=environment,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(is_ready, process, log, timeout=240):
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, json.JSONDecodeError):  # while it starts, Spark's master answers /json with its page
            if is_ready():
                return
        time.sleep(0.2)
    raise AssertionError(f"{log.name} did not come up:\n{log.read_text()[-3000:]}")


@contextmanager
def start_mlflow_server(directory):
    """Start a tracking server that stores artifacts in `directory`/mlartifacts, and yield its URL."""
    port, log = find_free_port(), directory / "mlflow.log"
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", port, "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{directory}/mlflow.db"]
    overrides = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with run_process(command, log, {**os.environ, **overrides}) as process:
        wait_until(lambda: fetch_url(f"http://{HOST}:{port}/health"), process, log)
        yield f"http://{HOST}:{port}"


@contextmanager
def start_model_server(model, log, **variables):
    """Start `mlflow models serve` for `model` in this environment, and yield its URL."""
    port = find_free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model, "--env-manager", "local"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "MLFLOW_DISABLE_TELEMETRY": "true", **variables}
    with run_process([*command, "--host", HOST, "--port", port], log, environment) as process:
        wait_until(lambda: fetch_url(f"http://{HOST}:{port}/ping"), process, log)
        yield f"http://{HOST}:{port}"


class StandaloneCluster(ExitStack):
    """A Spark master and two workers of one core each."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self._port, self._ui_port = find_free_port(), find_free_port()
        self.url = f"spark://{HOST}:{self._port}"

    def start(self):
        master = self._start_daemon("master", "master.Master", "--port", self._port, "--webui-port", self._ui_port)
        for name in ("worker1", "worker2"):
            resources = ["--cores", "1", "--memory", "1g", "--work-dir", self.directory / name]
            self._start_daemon(name, "worker.Worker", "--webui-port", find_free_port(), *resources, self.url)
        wait_until(lambda: self.get_status()["aliveworkers"] == 2, master, self.directory / "master.log")

    def get_status(self):
        return json.loads(fetch_url(f"http://{HOST}:{self._ui_port}/json/"))

    def _start_daemon(self, name, main_class, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{main_class}", "--host", HOST, *arguments]
        environment = {
            **build_spark_environment(),
            "PYTHONPATH": "",
            "SPARK_DAEMON_MEMORY": "256m",
            "SPARK_DAEMON_JAVA_OPTS": f"{FAST_STARTUP_JVM_OPTIONS} -Dspark.master.rest.enabled=false",
        }
        return self.enter_context(run_process(command, self.directory / f"{name}.log", environment))


def build_spark_environment():
    """Return the environment of a node, without the variables that this process's Spark session has set."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")}
    return {
        **inherited,
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_SUBMIT_OPTS": FAST_STARTUP_JVM_OPTIONS,
    }
