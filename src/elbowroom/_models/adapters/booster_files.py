"""Checking a booster's file before its library reads it.

XGBoost and LightGBM follow a tree's indices without looking, so a damaged or crafted one ends the process.
"""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

# The numbers of Universal Binary JSON, by their markers.
_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_WORDS = {b"T": True, b"F": False, b"Z": None}


def check_indices(path: Path) -> None:
    """Raise `ValueError` if a tree points outside itself, back into itself, or to no feature."""
    suffix = path.suffix.lower()
    if suffix == ".txt":
        _check_lightgbm(path.read_text(encoding="utf-8"))
    elif suffix in (".json", ".ubj"):
        content = path.read_bytes()
        saved = json.loads(content) if suffix == ".json" else _binary_json(io.BytesIO(content))
        if "learner" in saved:
            _check_xgboost(saved["learner"])


def _check_xgboost(learner: dict[str, Any]) -> None:
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]  # DART wraps the trees
    n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    if not all(0 <= output < n_outputs for output in model.get("tree_info", ())):
        raise ValueError("a tree belongs to an output that the model does not have")
    for tree in model.get("trees", ()):
        left, right = tree["left_children"], tree["right_children"]
        children = [() if first == -1 else (first, second) for first, second in zip(left, right, strict=True)]
        _check_tree(children, tree["split_indices"], int(sizes["num_feature"]))


def _check_lightgbm(text: str) -> None:
    header, *trees = re.split(r"[\r\n]Tree=", text.partition("\nend of trees")[0])
    for tree in trees:
        n_splits = _integers(tree, "num_leaves")[0] - 1
        if n_splits == 0:
            continue
        pairs = zip(_integers(tree, "left_child"), _integers(tree, "right_child"), strict=True)
        # Leaves are numbered -1, -2... Here they follow the splits.
        children = [[node if node >= 0 else n_splits + ~node for node in pair] for pair in pairs]
        n_features = _integers(header, "max_feature_idx")[0] + 1
        _check_tree(children + [[]] * (n_splits + 1), _integers(tree, "split_feature"), n_features)


def _integers(block: str, name: str) -> list[int]:
    """Of a line that is repeated, LightGBM reads the last."""
    return [int(word) for word in re.findall(rf"^{name}=(.*)", block, re.MULTILINE)[-1].split()]


def _check_tree(children: Sequence[Sequence[int]], features: Sequence[int], n_features: int) -> None:
    pending, seen = [0], set()
    while pending:
        node = pending.pop()
        if not 0 <= node < len(children) or node in seen:
            raise ValueError(f"a tree leads to node {node}, which it lacks or has passed already")
        if children[node] and not 0 <= features[node] < n_features:
            raise ValueError(f"a tree splits on feature {features[node]}, but there are {n_features}")
        seen.add(node)
        pending += children[node]


def _binary_json(file: io.BytesIO, marker: bytes | None = None) -> Any:
    """The next value, in the part of Universal Binary JSON that XGBoost writes."""
    if marker is None:
        marker = file.read(1)
    if marker in _NUMBERS:
        return _numbers(file, marker, 1)[0]
    if marker == b"S":
        return file.read(_binary_json(file)).decode(errors="replace")
    if marker == b"[":
        kind = None
        if file.read(1) == b"$":
            kind = file.read(2)[:1]  # the type, and the "#" before the count
        count = _binary_json(file)
        return [_binary_json(file) for _ in range(count)] if kind is None else _numbers(file, kind, count)
    if marker == b"{":
        members = {}
        while (length := file.read(1)) != b"}":
            name = file.read(_binary_json(file, length)).decode()
            members[name] = _binary_json(file)
        return members
    if marker not in _WORDS:
        raise ValueError("it is not a whole file of binary JSON")
    return _WORDS[marker]


def _numbers(file: io.BytesIO, marker: bytes, count: int) -> list[Any]:
    dtype = np.dtype(_NUMBERS[marker])
    return np.frombuffer(file.read(count * dtype.itemsize), dtype, count).tolist()
