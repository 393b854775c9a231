"""The arguments that every per-row measurement takes, kept together while they are passed on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from elbowroom._arguments import positive, whole
from elbowroom._files import PathLike


@dataclass(frozen=True)
class Run:
    effort: float
    seed: int
    device: Any
    client: Any
    checkpoint: PathLike | None

    def __post_init__(self) -> None:
        positive("effort", self.effort)
        whole("seed", self.seed, least=0)

    def part(self, name: str) -> "Run":
        """The same, saving to a folder of its own, as one run may make a measurement twice."""
        return replace(self, checkpoint=None if self.checkpoint is None else Path(self.checkpoint) / name)

    def arguments(self) -> dict[str, Any]:
        return dict(vars(self))


def distinct(*notes: tuple[str, ...]) -> tuple[str, ...]:
    """The notes of several results, each once."""
    return tuple(dict.fromkeys(note for group in notes for note in group if note))
