"""Matching the data's labels to a model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from elbowroom._arrays import LabelArray


@dataclass(frozen=True)
class Matching:
    """`to_model` gives the model's label for each of the data's, as keys; None if they do not match."""

    to_model: dict[str, str] | None
    names: dict[str, str]
    note: str = ""


def label_key(label: Any) -> str:
    """The same text for 1, 1.0, True and "1"."""
    if isinstance(label, bool) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    return str(label)


def match_labels(
    labels: Sequence[Any],
    data_names: Sequence[str] | None,
    classes: LabelArray | None,
    model_names: Sequence[Sequence[str]] | None,
) -> Matching:
    """Match the data's distinct labels (sorted) by name, else by value, else by their order."""
    own = [] if classes is None else [label_key(c) for c in classes.tolist()]
    called = {label_key(v): data_names[v] for v in labels if data_names and v in range(len(data_names))}
    called = {label_key(v): called.get(label_key(v), label_key(v)) for v in labels}
    names = {c: aliases[0] for c, aliases in zip(own, model_names or (), strict=False)}
    if classes is None:
        return Matching({k: k for k in called}, called)
    # Earlier aliases win, and a class's own label wins over all.
    known = {_plain(a): c for c, aliases in zip(own, model_names or (), strict=False) for a in aliases[1:]}
    known |= {_plain(name): c for c, name in names.items()} | {_plain(c): c for c in own}
    by_name = {k: name if name in own else known.get(_plain(name)) for k, name in called.items()}
    numbered = own == [str(i) for i in range(len(own))]
    if any(by_name.values()) and not (numbered and len(labels) == len(own) and not all(by_name.values())):
        unknown = [called[k] for k, c in by_name.items() if c is None]
        note = (
            f"The model has no class for the labels {unknown[:5]}: their rows count as wrong."
            if unknown
            else ""
        )
        return Matching({k: c for k, c in by_name.items() if c}, names, note)
    if data_names and len(data_names) == len(own) and set(called) <= set(own):
        return Matching({k: k for k in called}, dict(zip(own, data_names, strict=True)) | names)
    if numbered and len(labels) == len(own):
        pairs = ", ".join(f"{name} = {i}" for i, name in enumerate(list(called.values())[:10]))
        note = f"Labels were matched to the model's outputs in sorted order ({pairs})."
        return Matching(
            dict(zip(called, own, strict=True)), dict(zip(own, called.values(), strict=True)), note
        )
    note = (
        f"The data's labels ({', '.join(list(called.values())[:3])}...) are not among the model's "
        f"{len(own)} classes, so accuracy is not measured. Name them as the model does."
    )
    return Matching(None, names, note if labels else "")


def _plain(name: str) -> str:
    name = name.strip().lower().replace("_", " ")
    return str(int(name)) if name.isdecimal() else name
