"""A Spark Connect server on loopback."""

import socket
import sys
from contextlib import ExitStack, contextmanager

from icuflow.execution.session import create_local_builder
from tests.jars import JAR_DOWNLOAD_LOCK
from tests.platform.services import HOST, SPARK_HOME, build_spark_environment, find_free_port, run_process, wait_until

_DELTA_OPTION_PREFIXES = ("spark.jars", "spark.sql", "spark.databricks")
_QUIET_SETTINGS = ("spark.ui.enabled=false", "spark.log.level=WARN")


@contextmanager
def start_connect_server(directory, delta=False, python=sys.executable):
    """Start a server that logs to `directory` and runs `python` as its workers. Yield the environment of a client."""
    port, log = find_free_port(), directory / "connect.log"
    settings = [f"spark.connect.grpc.binding.address={HOST}", f"spark.connect.grpc.binding.port={port}"]
    if delta:
        local_options = create_local_builder(delta=True)._options
        settings += [f"{key}={value}" for key, value in local_options.items() if key.startswith(_DELTA_OPTION_PREFIXES)]
    options = [argument for setting in (*settings, *_QUIET_SETTINGS) for argument in ("--conf", setting)]
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]", *options]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]

    def is_listening():
        with socket.create_connection((HOST, port)):
            return True

    environment = build_spark_environment() | {"PYSPARK_PYTHON": str(python)}
    with ExitStack() as stack:
        with JAR_DOWNLOAD_LOCK:
            wait_until(is_listening, stack.enter_context(run_process(command, log, environment)), log)
        yield build_spark_environment() | {"SPARK_REMOTE": f"sc://{HOST}:{port}"}
