"""Progress with a count and the time that is left: bars on a terminal, and plain lines in a log."""

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, SpinnerColumn, Task, TaskID, TextColumn
from rich.text import Text

# A log gets its first line after the first number of seconds. The gaps then double, up to the second.
_FIRST_GAP, _LONGEST_GAP = 10.0, 120.0


class Bars(Progress):
    def __init__(self, console: Console) -> None:
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), _Count()
        super().__init__(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        self._gap = _FIRST_GAP
        self._next_line = self.get_time() + _FIRST_GAP

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        task = next(task for task in self.tasks if task.id == task_id)
        if self.disable and not task.finished and self.get_time() >= self._next_line:
            self.console.print(f"{task.description}: {_count(task)}")
            self._gap = min(2 * self._gap, _LONGEST_GAP)
            self._next_line = self.get_time() + self._gap


class _Count(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_count(task))


def _count(task: Task) -> str:
    """The estimate is from the mean pace so far, as one step may take longer than Rich's own looks back."""
    assert task.total is not None and task.elapsed is not None
    counted = f"{task.completed:,.0f} of {task.total:,.0f} {task.fields['unit']} in {_duration(task.elapsed)}"
    if not 0 < task.completed < task.total:
        return counted
    return f"{counted}, about {_duration(task.elapsed * (task.total / task.completed - 1))} left"


def _duration(seconds: float) -> str:
    """A time in the unit that suits it.

    >>> _duration(45), _duration(600), _duration(9000)
    ('45 s', '10 min', '2.5 h')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
