"""Progress bars and messages, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TimeElapsedColumn

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
_BAR_LOCK = Lock()
"""Before 14.1, Rich raises an error for nested progress bars."""


def print_message(message: str) -> None:
    """Print `message` as plain text."""
    console.print(message)


def print_warning(message: str) -> None:
    """Print `message` as a warning."""
    console.print(f"Warning: {message}", style="yellow")


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float, float], None]]:
    """Show a bar named `title` while the block runs, then its duration. Yields `update_bar(completed, total)`."""
    columns = (SpinnerColumn(), "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with ExitStack() as stack:
        if is_visible := console.is_terminal and _BAR_LOCK.acquire(blocking=False):
            stack.callback(_BAR_LOCK.release)
        bar = stack.enter_context(Progress(*columns, console=console, transient=True, disable=not is_visible))
        task = bar.add_task(escape(title), total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total)
    console.print(f"{title}: {bar.get_time() - (bar.tasks[0].start_time or 0):.1f} s", style="dim")
