import gc
import os
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from icuflow.execution.session import create_local_builder
from tests.jars import JAR_DOWNLOAD_LOCK
from tests.platform.object_storage import start_s3_server
from tests.platform.services import FAST_STARTUP_JVM_OPTIONS

os.environ.setdefault("SPARK_SUBMIT_OPTS", FAST_STARTUP_JVM_OPTIONS)
gc.set_threshold(100_000)  # as the command line does

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

_CLUSTER_MODULES = {"test_connect", "test_interruptions", "test_standalone", "test_submit"}
_SLOW_PATHS = (
    *("benchmarks/", "papers/", "platform/", "test_docs.py"),
    *(f"sources/{name}/" for name in ("clif", "fhir", "omop", "standard")),
    *(f"lake/test_{name}.py" for name in ("atomicity", "damage", "full_disk", "object_store")),
    *("stages/test_pooled_lakes.py", "training/test_overlapping_lakes.py"),
)
_QUICK_SPARK_PATHS = ("execution/", "stages/test_features.py", "training/test_data_parallel.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run all tests of the shared JVM first and in one process, and each other module in any one process."""
    items.sort(key=lambda item: "spark" not in item.fixturenames)
    for item in items:
        is_cluster_test, uses_shared_jvm = item.path.stem in _CLUSTER_MODULES, "spark" in item.fixturenames
        group = "shared JVM" if uses_shared_jvm and not is_cluster_test else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
        if is_cluster_test:
            item.add_marker("cluster")
        if is_cluster_test or uses_shared_jvm:
            item.add_marker("spark")
        path = item.path.relative_to(Path(__file__).parent).as_posix()
        if path.startswith(_SLOW_PATHS) or (uses_shared_jvm and not path.startswith(_QUICK_SPARK_PATHS)):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one JVM that all tests share, with Delta's jars and an empty catalog."""
    builder = create_local_builder(delta=True).master("local[2]")
    builder = builder.config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
    with JAR_DOWNLOAD_LOCK:
        session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    """The directory of open ICU data sets. CI must have it."""
    directory = os.environ.get("ICUFLOW_TEST_DATA")
    if not directory:
        (pytest.fail if os.environ.get("ICUFLOW_REQUIRE_TEST_DATA") else pytest.skip)("ICUFLOW_TEST_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def tracking(tmp_path_factory):
    """The URI of a temporary MLflow store, which is also the active one."""
    uri = f"sqlite:///{tmp_path_factory.mktemp('tracking')}/mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        yield uri


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The one S3 server that all tests share."""
    with start_s3_server(tmp_path_factory.mktemp("s3")) as server:
        server.create_bucket("icu")
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URI of an empty prefix on `s3_server`, which this process's environment points to."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://icu/{uuid4().hex[:8]}"
