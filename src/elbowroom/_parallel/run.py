"""How a measurement is to be run. It travels whole, from the public function to the last row."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from elbowroom._arguments import byte_count, positive, whole
from elbowroom._arrays import Device
from elbowroom._errors import InputError
from elbowroom._files import PathLike


@dataclass(frozen=True)
class Run:
    """Only `effort` and `seed` shape every result, so a checkpoint is not tied to the rest."""

    effort: float = 1.0
    seed: int = 0
    device: Device = field(default=Device(), compare=False)
    client: Any = field(default=None, compare=False)
    checkpoint: PathLike | None = field(default=None, compare=False)
    memory: int | None = field(default=None, compare=False)  # bytes; each measurement has its own default
    whole_checkpoint: PathLike | None = field(default=None, compare=False)  # of the run that it is a part of

    @staticmethod
    def of(
        effort: float, seed: int, device: Any, client: Any, checkpoint: PathLike | None, memory: Any = None
    ) -> "Run":
        """Check a public function's arguments."""
        effort, seed = positive("effort", effort), whole("seed", seed, least=0)
        memory = None if memory is None else byte_count("memory", memory)
        if client is not None and not (hasattr(client, "submit") and hasattr(client, "nthreads")):
            raise InputError(f"client is a {type(client).__name__}, but must be a dask.distributed.Client.")
        if checkpoint is not None and Path(checkpoint).expanduser().is_file():
            raise InputError(f"Cannot use {checkpoint} as a checkpoint folder: it is a file.")
        return Run(effort, seed, Device.of(device), client, checkpoint, memory)

    def part(self, name: str) -> "Run":
        """The same, saving to a folder of its own, as one run may make a measurement twice."""
        if self.checkpoint is None:
            return self
        outermost = self.whole_checkpoint or self.checkpoint
        return replace(self, checkpoint=Path(self.checkpoint) / name, whole_checkpoint=outermost)

    def arguments(self, *names: str) -> dict[str, Any]:
        """The named settings, to hand to a public function or to a result."""
        return {name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker neither hands out work nor saves it.
        return Run, (self.effort, self.seed, self.device, None, None, self.memory)
