"""The options that say where the work runs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cyclopts import Group, Parameter

from elbowroom._arguments import whole
from elbowroom._errors import InputError, require


@Parameter(name="*", group=Group("Where to run", sort_key=3))
@dataclass(frozen=True)
class Compute:
    device: str | None = None
    """A torch device, such as cuda."""
    workers: int | None = None
    """Start a local Dask cluster of this many processes."""
    scheduler: str | None = None
    """The address of a running Dask scheduler."""

    @contextmanager
    def start(self) -> Iterator[dict[str, Any]]:
        """Yield a measurement's `device` and `client` arguments."""
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers starts a cluster and --scheduler joins one. Give only one of them.")
        if self.workers is None and self.scheduler is None:
            yield {"device": self.device, "client": None}
            return
        with self._connect() as client:
            yield {"device": self.device, "client": client}

    def _connect(self) -> Any:
        distributed = require("distributed", "dask", "A cluster")
        if self.scheduler is None:
            import dask

            # With Dask's setting, every batch's arrays go back to the system and are faulted in again.
            dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
            return distributed.Client(
                n_workers=whole("workers", self.workers),
                threads_per_worker=1,
                memory_limit=None,
                silence_logs=logging.ERROR,
                # Even without a dashboard Dask serves HTTP, by default on every interface.
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )
        try:
            return distributed.Client(self.scheduler)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler} ({error}). Give the address that "
                "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
            ) from error
