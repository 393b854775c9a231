"""The instances of VNN-COMP 2021 in the reference folder, on one core and in processor seconds.

Usage: python benchmarks/vnncomp.py LOG.csv [--only BENCHMARK...] [--marabou]

Each verdict is added to LOG.csv, and a run skips what the log holds. With --marabou, Marabou (`pip install
maraboupy`) runs in our place, on every sixtieth instance of ACAS Xu and every fifteenth of the others.
"""

import argparse
import csv
import gzip
import multiprocessing
import resource
import signal
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
from harness import at_least, at_most, reference_folder

FOLDER = reference_folder() / "vnncomp"
MARABOU_SECONDS = 30


def limit_of(instance: dict[str, str]) -> int:
    return 116 if instance["benchmark"] == "acasxu" else 30


def ours(instance: dict[str, str]) -> tuple[str, float]:
    import torch

    import elbowroom as er
    from elbowroom._verify.network import work

    torch.set_num_threads(1)
    work.clock = time.process_time
    network, stated = FOLDER / instance["network"], FOLDER / instance["property"]
    result = er.verify(network, stated, time_limit=limit_of(instance))
    if result.outcome == "sat" and not is_counterexample(result.point, network, stated):
        return "false counterexample", result.seconds
    return result.outcome, result.seconds


def is_counterexample(point: np.ndarray, network: Path, stated: Path) -> bool:
    """By onnxruntime and the format's own reader, with the competition's tolerance on the inputs."""
    from vnnlib.compat import read_vnnlib_simple

    session = onnxruntime.InferenceSession(network)
    (x,) = session.get_inputs()
    outputs = session.run(None, {x.name: np.float32(point).reshape(x.shape)})[0].ravel()
    with warnings.catch_warnings(action="ignore"):  # of negative numbers, which SMT-LIB does not have
        alternatives = read_vnnlib_simple(stated, len(point), len(outputs))
    for box, polytopes in alternatives:
        lower, upper = np.transpose(box)
        is_inside = (lower - 1e-7 <= point).all() and (point <= upper + 1e-7).all()
        if is_inside and any((matrix @ outputs <= limits.ravel()).all() for matrix, limits in polytopes):
            return True
    return False


def marabou(instance: dict[str, str]) -> tuple[str, float]:
    """In a process of its own, which the system ends at the limit."""
    context = multiprocessing.get_context("spawn")
    answers = context.SimpleQueue()
    with tempfile.NamedTemporaryFile(suffix=".vnnlib") as plain:
        plain.write(gzip.decompress((FOLDER / instance["property"]).read_bytes()))
        plain.flush()
        child = context.Process(target=_run_marabou, args=(FOLDER / instance["network"], plain.name, answers))
        child.start()
        child.join()
    if child.exitcode in (-signal.SIGXCPU, -signal.SIGKILL):
        return "unknown", MARABOU_SECONDS
    return ("error", 0) if answers.empty() else answers.get()


def _run_marabou(network: Path, stated: str, answers: multiprocessing.SimpleQueue) -> None:
    from maraboupy import Marabou

    start = time.process_time()
    resource.setrlimit(resource.RLIMIT_CPU, (round(start) + MARABOU_SECONDS,) * 2)
    options = Marabou.createOptions(verbosity=0)
    outcome = Marabou.read_onnx(str(network)).solve(verbose=False, options=options, propertyFilename=stated)[
        0
    ]
    answers.put((outcome if outcome in ("sat", "unsat") else "unknown", time.process_time() - start))


def read_log(log: Path) -> dict[tuple[str, str, str], tuple[str, float]]:
    lines = csv.reader(log.read_text().splitlines()) if log.exists() else []
    return {(tool, net, stated): (outcome, float(seconds)) for tool, net, stated, outcome, seconds in lines}


def report(instances: list[dict[str, str]], found: dict[tuple[str, str, str], tuple[str, float]]) -> None:
    def runs(tool: str, chosen: list[dict[str, str]]) -> list[tuple[dict[str, str], str, float]]:
        keys = [(instance, (tool, instance["network"], instance["property"])) for instance in chosen]
        return [(instance, *found[key]) for instance, key in keys if key in found]

    def n_decided(some: list[tuple[dict[str, str], str, float]]) -> int:
        return sum(outcome == one["verdict"] and seconds <= limit_of(one) for one, outcome, seconds in some)

    for name in dict.fromkeys(instance["benchmark"] for instance in instances):
        mine = runs("elbowroom", [instance for instance in instances if instance["benchmark"] == name])
        times = [seconds for _, _, seconds in mine] or [0]
        print(f"{name}: {n_decided(mine)} of {len(mine)} run, {sum(times):.0f} s, at most {max(times):.1f} s")
    for instance, outcome, seconds in runs("marabou", instances):
        beside = "".join(f"; ours {o}, {s:.1f} s" for _, o, s in runs("elbowroom", [instance]))
        print(f"{instance['network']} {instance['property']}: Marabou {outcome}, {seconds:.1f} s{beside}")
    mine = runs("elbowroom", instances)
    acas = [run for run in mine if run[0]["benchmark"] == "acasxu"]
    at_most("wrong verdicts", sum(outcome not in (one["verdict"], "unknown") for one, outcome, _ in mine), 0)
    at_least("image instances decided", n_decided(mine) - n_decided(acas), 82)
    at_least("instances of ACAS Xu decided", n_decided(acas), 186)
    at_most("seconds for ACAS Xu", sum(seconds for _, _, seconds in acas), 600)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--marabou", action="store_true")
    options = parser.parse_args()
    instances = list(csv.DictReader((FOLDER / "instances.csv").read_text().splitlines()))
    chosen = instances
    if options.marabou:
        acas = [instance for instance in instances if instance["benchmark"] == "acasxu"]
        chosen = acas[::60] + [instance for instance in instances if instance not in acas][::15]
    tool, run = ("marabou", marabou) if options.marabou else ("elbowroom", ours)
    done = read_log(options.log)
    for instance in chosen:
        key = (tool, instance["network"], instance["property"])
        if key not in done and (options.only is None or instance["benchmark"] in options.only):
            outcome, seconds = run(instance)
            with options.log.open("a", newline="") as log:
                csv.writer(log).writerow([*key, outcome, f"{seconds:.2f}"])
    report(instances, read_log(options.log))


if __name__ == "__main__":
    main()
