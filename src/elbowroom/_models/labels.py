"""Matching the data's labels to a model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from elbowroom._arrays import LabelArray


@dataclass(frozen=True)
class Matching:
    """`to_model` gives the model's labels for each of the data's, as keys; None if they do not match."""

    to_model: dict[str, tuple[str, ...]] | None
    names: dict[str, str]
    note: str = ""
    warning: str = ""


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
    called = {label_key(label): _name(label, data_names) for label in labels}
    as_they_are: dict[str, tuple[str, ...]] = {key: (key,) for key in called}
    if classes is None:
        return Matching(as_they_are, called)
    own = [label_key(c) for c in classes.tolist()]
    aliases = dict(zip(own, model_names or (), strict=False))
    names = {c: known[0] for c, known in aliases.items()}
    index = _index(own, aliases)
    by_name = {key: (name,) if name in own else index.get(_plain(name), ()) for key, name in called.items()}
    same_classes = data_names is not None and len(data_names) == len(own)
    can_go_in_order = own == [str(i) for i in range(len(labels))]

    # Labels 1 to 10 for outputs 0 to 9 match in part by name, and wholly by order.
    if any(by_name.values()) and (all(by_name.values()) or not can_go_in_order):
        if same_classes and all(key in found for key, found in by_name.items()):
            return Matching(as_they_are, names)  # the order tells apart the classes of one name
        return _by_name(by_name, called, aliases)
    if data_names and same_classes and set(called) <= set(own):
        return Matching(as_they_are, dict(zip(own, data_names, strict=True)) | names)
    if can_go_in_order:
        return in_order(called, "sorted order")
    warning = (
        f"The data's labels ({', '.join(list(called.values())[:3])}...) are not among the model's "
        f"{len(own)} classes, so accuracy is not measured. Name them as the model does."
    )
    return Matching(None, names, warning=warning if labels else "")


def _name(label: Any, data_names: Sequence[str] | None) -> str:
    return data_names[label] if data_names and label in range(len(data_names)) else label_key(label)


def _by_name(
    found: dict[str, tuple[str, ...]], called: dict[str, str], aliases: dict[str, Sequence[str]]
) -> Matching:
    """The matching in which each label has the classes that were `found` for its name."""
    # An unknown label goes by its name, as its number may be that of some class.
    to_model = {key: classes if classes else (called[key],) for key, classes in found.items()}
    unknown = [called[key] for key, classes in found.items() if not classes]
    note = f"The model has no class for the labels {unknown[:5]}: their rows count as wrong."
    ambiguous = [
        _ambiguity(called[key], classes, aliases) for key, classes in found.items() if len(classes) > 1
    ]
    names = {c: known[0] for c, known in aliases.items()}
    return Matching(to_model, names, note if unknown else "", " ".join(ambiguous[:3]))


def in_order(called: dict[str, str], order: str) -> Matching:
    """The data's labels, with their names, matched one by one to classes 0, 1, 2..."""
    pairs = ", ".join(f"{name} = {i}" for i, name in enumerate(list(called.values())[:10]))
    return Matching(
        {key: (str(i),) for i, key in enumerate(called)},
        {str(i): name for i, name in enumerate(called.values())},
        f"Labels were matched to the model's outputs in {order} ({pairs}).",
    )


def _index(own: list[str], aliases: dict[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """The classes that each name may mean. A label wins over a first name, and that over other names."""
    index: dict[str, tuple[str, ...]] = {}
    for rank in (slice(1, None), slice(1)):
        found: dict[str, dict[str, None]] = {}
        for c, names in aliases.items():
            for name in names[rank]:
                found.setdefault(_plain(name), {})[c] = None
        index |= {name: tuple(classes) for name, classes in found.items()}
    return index | {_plain(c): (c,) for c in own}


def _ambiguity(name: str, classes: tuple[str, ...], aliases: dict[str, Sequence[str]]) -> str:
    listed = " and ".join(f"{c} ({aliases[c][-1]})" for c in classes)
    return (
        f"The label {name!r} is ambiguous: it names the model's classes {listed}, so any of them counts as "
        "right. Use a name that only one class has, such as its synset."
    )


def _plain(name: str) -> str:
    name = name.strip().lower().replace("_", " ")
    return str(int(name)) if name.isdecimal() else name
