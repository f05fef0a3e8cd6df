"""The Spark session: the user's active one, or else a new local one."""

from __future__ import annotations

import os
import re
import shutil
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING

from icuflow.errors import IcuflowError
from icuflow.execution.private_api import connect_to_submitted_jvm, count_barrier_slots
from icuflow.progress import show_progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}

_OWNER_SETTING = "spark.icuflow.ownsSession"
_MIN_SPARK_VERSION = 4
_DEFAULT_AUTOSCALING_SLOT_COUNT = 32
_MAX_AUTOSCALING_SLOT_COUNT = 256
_REGISTRATION_TIMEOUT_SECONDS = 120
_REGISTRATION_POLL_SECONDS = 2
_JAVA_REMEDY = "Install Java 25, and put `java` on PATH or set JAVA_HOME."
_SPARK_REMEDY = "Install icuflow with its `spark` extra: pip install '.[spark]' in its directory."
_PANDAS_WARNING_MODULES = r"pyspark\.(testing|sql\.connect|sql\.pandas\.functions)"
"""These warn of pandas 3 when a session starts and at every `mapInArrow`, though neither passes it any data."""


def is_databricks() -> bool:
    """Return whether this process runs on Databricks."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def get_active_session() -> SparkSession | None:
    """Return the active session, or None. It never imports PySpark, which is slow to load."""
    if not hasattr(sys.modules.get("pyspark.sql"), "SparkSession"):
        return None
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def is_connect(spark: SparkSession) -> bool:
    """Return whether `spark` is a Spark Connect client."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def is_owned_session(spark: SparkSession) -> bool:
    """Return whether icuflow started `spark`, so that no other code uses its Python workers."""
    return not is_connect(spark) and spark.sparkContext.getConf().contains(_OWNER_SETTING)


def count_local_cores() -> int:
    """Return the cores of the local master that is running or would be started, or 0 if Spark runs elsewhere."""
    if spark := get_active_session():
        master = "" if is_connect(spark) else str(spark.sparkContext.master)
    else:
        master = "" if _is_session_provided() else _get_master()
    if not (local_master := re.fullmatch(r"local(?:\[(\d+|\*)(?:,.*)?])?", master)):
        return 0
    from polars import thread_pool_size  # unlike `os.cpu_count`, it respects a container's limit, as the JVM does

    return thread_pool_size() if local_master[1] == "*" else int(local_master[1] or 1)


def is_autoscaling(spark: SparkSession) -> bool:
    """Return whether the cluster of `spark` adds executors while tasks wait."""
    return estimate_max_slot_count(spark) > 0


def estimate_max_slot_count(spark: SparkSession) -> int:
    """Return the slots to plan for on a cluster that grows while tasks wait, or 0 if its size is fixed."""
    from pyspark.errors import PySparkException

    get_setting = spark.conf.get
    try:
        scaling_type = get_setting("spark.databricks.clusterUsageTags.clusterScalingType", None)
        if scaling_type != "autoscaling" and str(get_setting("spark.dynamicAllocation.enabled", "")).lower() != "true":
            return 0
        executor_count = get_setting("spark.dynamicAllocation.maxExecutors", None)
        core_count = get_setting("spark.executor.cores", None)
    except PySparkException:  # serverless compute, which always scales, hides these settings
        return _DEFAULT_AUTOSCALING_SLOT_COUNT
    if executor_count and core_count:
        return min(int(executor_count) * int(core_count), _MAX_AUTOSCALING_SLOT_COUNT)
    return _DEFAULT_AUTOSCALING_SLOT_COUNT


def wait_for_slots(spark: SparkSession, min_slot_count: int = 1) -> int:
    """Return the task slots of the classic session `spark`, which must have a fixed size.

    A standalone master starts executors after the session exists. So with fewer than `min_slot_count` slots, this
    waits until there are enough and no more executors register, or until the timeout.
    """
    slot_count, deadline = count_barrier_slots(spark), monotonic() + _REGISTRATION_TIMEOUT_SECONDS
    is_ready = slot_count >= min_slot_count or count_local_cores() > 0
    while not is_ready and monotonic() < deadline:
        sleep(_REGISTRATION_POLL_SECONDS)
        previous_count, slot_count = slot_count, count_barrier_slots(spark)
        is_ready = slot_count == previous_count >= min_slot_count
    return slot_count


def is_cluster_mode() -> bool:
    """Return whether spark-submit runs this driver in a container of the cluster, whose disk ends with the job."""
    if is_databricks() or "PYSPARK_GATEWAY_PORT" not in os.environ:
        return False
    from pyspark import SparkConf

    connect_to_submitted_jvm()
    return SparkConf().get("spark.submit.deployMode") == "cluster"


def _require_spark() -> None:
    """Raise IcuflowError, without starting a session, if PySpark is missing or too old, or Java is missing."""
    if not find_spec("pyspark"):
        raise IcuflowError(f"This step needs Spark. {_SPARK_REMEDY}")
    from pyspark import __version__ as version

    # Databricks Connect has its own version numbers, which are all higher.
    if int(version.partition(".")[0]) < _MIN_SPARK_VERSION:
        raise IcuflowError(
            f"icuflow needs Spark {_MIN_SPARK_VERSION}.0 or later, and this is Spark {version}. Use a cluster with "
            "Spark 4, such as Databricks Runtime 17.3."
        )
    java_home = os.environ.get("JAVA_HOME")
    if (
        get_active_session()
        or _is_session_provided()
        or shutil.which("java", path=str(Path(java_home, "bin")) if java_home else None)
    ):
        return
    location = f"under JAVA_HOME ({java_home})" if java_home else "on PATH"
    raise IcuflowError(f"Spark needs Java, and there is none {location}. {_JAVA_REMEDY}")


def get_spark_session(delta: bool = False) -> SparkSession:
    """Return the active session unchanged, or start one.

    Args:
        delta: Whether a new local session gets Delta's jars and a metastore.

    Raises:
        IcuflowError: If no session can be started.
    """
    _require_spark()
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", module=_PANDAS_WARNING_MODULES)
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    if spark := get_active_session():
        return spark
    if is_databricks() or "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return _get_submitted_session()
    builder = create_local_builder(delta)
    try:
        with show_progress("Starting Spark"):
            return (builder.enableHiveSupport() if delta else builder).getOrCreate()
    except PySparkRuntimeError:
        jar_remedy = (
            " Without a route to Maven, set ICUFLOW_DELTA_JARS to a directory of Delta's jars." if delta else ""
        )
        raise IcuflowError(f"Spark did not start. {_JAVA_REMEDY}{jar_remedy}") from None


def create_local_builder(delta: bool = False) -> SparkSession.Builder:
    """Return a builder for one machine: every core, loopback only and no logs. `delta` adds Delta's jars."""
    from pyspark.sql import SparkSession

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    log_config_uri = Path(__file__).with_name("quiet.properties").as_uri()
    builder = SparkSession.builder.appName("icuflow").master(_get_master())
    builder = builder.config(
        map={
            _OWNER_SETTING: "true",
            "spark.driver.memory": "3g",
            "spark.driver.maxResultSize": "0",
            "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={log_config_uri}",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",  # list files without a job
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": str(os.cpu_count() or 1),
        }
    )
    return _configure_delta(builder) if delta else builder


def _is_session_provided() -> bool:
    """Return whether Databricks, a Connect server or spark-submit supplies the session."""
    return is_databricks() or bool({"SPARK_REMOTE", "PYSPARK_GATEWAY_PORT"} & set(os.environ))


def _get_master() -> str:
    return os.environ.get("ICUFLOW_MASTER", "local[*]")


def _configure_delta(builder: SparkSession.Builder) -> SparkSession.Builder:
    # By default, reading a table's log takes 50 tasks and listing its files 10,000.
    single_machine_settings = {
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
        "spark.sql.codegen.cache.maxEntries": "2000",  # Delta's own queries would evict each other from the default 100
    }
    builder = builder.config(map={**DELTA_SETTINGS, **single_machine_settings})
    if jar_directory := os.environ.get("ICUFLOW_DELTA_JARS"):
        return builder.config("spark.jars", ",".join(map(str, sorted(Path(jar_directory).absolute().glob("*.jar")))))
    if not find_spec("delta"):
        raise IcuflowError(f"A lake in a catalog or at a URI needs delta-spark. {_SPARK_REMEDY}")
    from delta import configure_spark_with_delta_pip

    return configure_spark_with_delta_pip(builder)


def _get_submitted_session() -> SparkSession:
    """Return the session of spark-submit, with the command line's settings, its log level included."""
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

    connect_to_submitted_jvm()
    settings = SparkConf().setIfMissing("spark.log.level", "FATAL").set(_OWNER_SETTING, "true")
    return SparkSession.builder.config(conf=settings).getOrCreate()
