"""Every use of another library's private or undocumented API. Check this module when upgrading a dependency."""

from __future__ import annotations

import gc
import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Any
from zipimport import zipimporter

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

NUMBA_NO_REFERENCE_COUNTING = {"_nrt": False}


def connect_to_submitted_jvm() -> None:
    """Connect to spark-submit's JVM, so that a new `SparkConf` holds the command line's settings."""
    from pyspark import SparkContext

    SparkContext._ensure_initialized()


def count_barrier_slots(spark: SparkSession) -> int:
    """Return how many tasks can start together on the registered executors, given `spark.task.cpus`."""
    context = spark.sparkContext._jsc.sc()
    return context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())


def open_hadoop_path(spark: SparkSession, uri: str) -> tuple[Any, Any]:
    """Return the JVM's Hadoop `FileSystem` and `Path` objects for `uri`. It needs a classic session."""
    jvm: Any = spark._jvm
    path = jvm.org.apache.hadoop.fs.Path(uri)
    return path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), path


def find_delta_table_uri(spark: SparkSession, quoted_name: str) -> str | None:
    """Return the location of a Delta table of the session catalog without reading its log, or None if there is none."""
    state = spark._jsparkSession.sessionState()
    identifier = state.sqlParser().parseTableIdentifier(quoted_name)
    if not state.catalog().tableExists(identifier):
        return None
    metadata = state.catalog().getTableMetadata(identifier)
    jvm: Any = spark._jvm
    is_delta = metadata.provider().contains("delta")
    return jvm.org.apache.hadoop.fs.Path(metadata.location()).toString() if is_delta else None


def to_spark_schema(schema: pa.Schema) -> StructType:
    """Convert `schema` to Spark's types. A timestamp without a time zone becomes TIMESTAMP_NTZ."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def serialize_function(function: object) -> bytes:
    """Pickle `function` with PySpark's copy of cloudpickle, which every worker has."""
    from pyspark import cloudpickle

    return cloudpickle.dumps(function)


def reset_worker_caches() -> None:
    """Remove about 0.3 s of overhead from the next task of this Python worker, by changing its global state."""
    # PySpark invalidates import caches before each task, which makes each zip importer reread its archive.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]
    _freeze_modules(len(sys.modules))


@cache
def _freeze_modules(module_count: int) -> None:
    """Exclude loaded modules from the collection that PySpark runs after each task, once for each `module_count`."""
    gc.collect()
    gc.freeze()


def disable_mlflow_autologging() -> AbstractContextManager[None]:
    """Return a context in which MLflow's autologging records nothing."""
    from mlflow.utils.autologging_utils import disable_autologging

    return disable_autologging()


def resolve_mlflow_context_tags() -> dict[str, str]:
    """Return the tags that `mlflow.start_run` would set: the user, and the script, notebook or job."""
    from mlflow.tracking.context.registry import resolve_tags

    return resolve_tags()


def get_git_commit(path: str) -> str | None:
    """Return the commit of the Git repository that contains `path`, or None."""
    from mlflow.utils import git_utils

    return git_utils.get_git_commit(path)


def list_histogram_tree_nodes(classifier: Any) -> list[Any]:
    """Return the structured array of nodes of each tree of a fitted binary `HistGradientBoostingClassifier`."""
    return [predictor.nodes for (predictor,) in classifier._predictors]
