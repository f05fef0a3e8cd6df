"""Progress bars over running tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from icuflow.execution.session import get_active_session, is_connect
from icuflow.progress import show_progress


@contextmanager
def show_job_progress(title: str) -> Iterator[None]:
    """Show a bar named `title` over the tasks of Spark's active stages. Without a SparkContext it shows only time."""
    finish_event = Event()

    def poll_stages(update_bar: Callable[[float, float], None]) -> None:
        while not finish_event.wait(1):
            if not (spark := get_active_session()) or is_connect(spark):
                continue
            tracker = spark.sparkContext.statusTracker()
            if stages := [stage for key in tracker.getActiveStageIds() if (stage := tracker.getStageInfo(key))]:
                update_bar(sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages))

    with show_progress(title) as update_bar:
        poller = Thread(target=poll_stages, args=[update_bar], daemon=True)
        poller.start()
        try:
            yield
        finally:
            finish_event.set()
            poller.join()
