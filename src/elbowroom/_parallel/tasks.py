"""One function over many pieces, here or on a Dask cluster, and the progress of long work."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import islice
from typing import Any, Generic, TypeVar

from elbowroom._errors import InputError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Answer = TypeVar("Answer")

# The library only announces progress. The command line sets a rich.progress.Progress here, and draws it.
display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def progress(label: str, total: float, unit: str = "steps") -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar of `total` steps, which are counted in `unit`."""
    bars = display.get()
    if bars is None or not label:
        yield lambda steps: None
        return
    task = bars.add_task(label, total=total, unit=unit)
    try:
        yield lambda steps: bars.advance(task, steps)
    finally:
        bars.remove_task(task)


class Workers(Generic[Shared]):
    """Calls `work(shared, item)` for many items, sending `shared` to each Dask worker once.

    Without a client the calls happen here, in order, and Dask is not imported.
    """

    def __init__(self, shared: Shared, client: Any = None) -> None:
        self.shared, self.client = shared, client
        if client is not None:
            import cloudpickle

            try:
                parcel = _Parcel(cloudpickle.dumps(shared))
            except (pickle.PicklingError, TypeError, RuntimeError) as error:
                raise InputError(
                    f"The model or data cannot be sent to workers ({error}). Save it to a file that they "
                    "can read, and pass load_model(path) or load_data(path)."
                ) from error
            # A task rather than scattered data: the scheduler can rebuild it when its worker dies.
            self._remote = client.submit(_hold, parcel, pure=False)

    def stream(
        self, work: Callable[[Shared, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[int, Answer]]:
        """Yield (position, answer) as each is ready."""
        if self.client is None:
            for position, item in enumerate(items):
                yield position, work(self.shared, item)
            return
        from distributed import as_completed

        # A window of tasks keeps answers that wait to be collected from filling the workers' memory.
        pending = enumerate(items)
        finished = as_completed()
        running: dict[Any, int] = {}
        window = 4 * max(1, sum(self.client.nthreads().values()))
        try:
            while True:
                for position, item in islice(pending, window - len(running)):
                    future = self.client.submit(_call, work, self._remote, _Opaque(item), pure=False)
                    running[future] = position
                    finished.add(future)
                if not running:
                    return
                future = next(finished)
                yield running.pop(future), future.result()
        finally:
            self.client.cancel(list(running))

    def ordered(
        self, work: Callable[[Shared, Item], Answer], items: Sequence[Item], label: str = ""
    ) -> Iterator[Answer]:
        """Yield the answers in the items' order, so that sums over them do not depend on the cluster."""
        early: dict[int, Answer] = {}
        wanted = 0
        with progress(label, len(items)) as advance:
            for position, answer in self.stream(work, items):
                advance(1)
                early[position] = answer
                while wanted in early:
                    yield early.pop(wanted)
                    wanted += 1


class _Opaque:
    """Keeps Dask from reading an item's tuples and strings as parts of a task graph."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Parcel:
    """Pickled state. Each worker opens it once, and the scheduler never does."""

    def __init__(self, content: bytes) -> None:
        self.content, self.key = content, uuid.uuid4().hex

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Parcel) and other.key == self.key

    def __sizeof__(self) -> int:
        return 0  # Dask would otherwise keep every task on the worker that first held the parcel


def _hold(parcel: _Parcel) -> _Parcel:
    return parcel


@lru_cache(maxsize=2)
def _open(parcel: _Parcel) -> Any:
    return pickle.loads(parcel.content)


def _call(work: Callable[[Any, Any], Answer], parcel: _Parcel, item: _Opaque) -> Answer:
    return work(_open(parcel), item.value)
