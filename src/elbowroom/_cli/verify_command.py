"""The command that decides a VNN-LIB property."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import elbowroom as er
from elbowroom._cli.flags import Flag, Memory, Seed
from elbowroom._cli.output import Output

NOT_PROVED = 1


def verify(
    network: Annotated[str, Parameter(help="An ONNX file, or another network that the other commands take.")],
    property: Annotated[Path, Parameter(help="A file in VNN-LIB 1.0, plain or gzipped.")],
    /,
    *,
    time_limit: float = 60,
    result: Path | None = None,
    seed: Seed = 0,
    memory: Memory = None,
    device: str | None = None,
    trust: Flag = False,
    output: Output = Output(),
) -> int:
    """Prove a VNN-LIB property of a network, or find a counterexample. Exits with 0 only if it is proved.

    Args:
        time_limit: Seconds in all, after which the outcome is unknown.
        result: Write VNN-COMP's result file, with any counterexample in full.
        device: A torch device, such as cuda.
        trust: Allow a model file that can run code.
    """
    with output.collect(own=result) as results:
        model = er.load_model(network, trust=trust)
        found = er.verify(model, property, time_limit=time_limit, seed=seed, memory=memory, device=device)
        results.append(found)
        if result is not None:
            found.write_result(result)
    return 0 if found.outcome == "unsat" else NOT_PROVED
