"""Every public docstring gives its arguments, what it returns and an example.

pytest runs the examples as doctests.
"""

import dataclasses
import inspect
import re
import typing

import pytest

import elbowroom as er

NAMED = {name: getattr(er, name) for name in er.__all__ if name != "theory"}
NAMED |= {f"theory.{name}": getattr(er.theory, name) for name in er.theory.__all__}
FUNCTIONS = {name: value for name, value in NAMED.items() if not inspect.isclass(value)}
CLASSES = {name: value for name, value in NAMED.items() if inspect.isclass(value)}


def ours(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith("elbowroom")]


def text(*things):
    return "\n".join(inspect.cleandoc(thing.__doc__ or "") for thing in things)


def described(docstring):
    """The names that open an entry under "Args:" or "Attributes:", or that such an entry quotes."""
    sections = "".join(re.findall(r"^(?:Args|Attributes):\n((?: .*\n?)+)", docstring, re.MULTILINE))
    return set(re.findall(r"\w+", " ".join(re.findall(r"^    \S[^:\n]*:|`\w+`", sections, re.MULTILINE))))


def lacks(function, docstring):
    signature = inspect.signature(function)
    missing = [name for name in signature.parameters if name not in {"self", "cls", *described(docstring)}]
    if signature.return_annotation is not None and not re.search(
        "^(Returns|Yields):", docstring, re.MULTILINE
    ):
        missing.append("Returns:")
    return missing if ">>>" in docstring else [*missing, ">>>"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    assert lacks(FUNCTIONS[name], text(FUNCTIONS[name])) == []


def settings(kind):
    """A result repeats the arguments of its call, as `Result` says once for all of them."""
    calls = [inspect.signature(function) for function in FUNCTIONS.values()]
    names = {name for call in calls if call.return_annotation is kind for name in call.parameters}
    return names | {"rules"} if issubclass(kind, er.Result) else set()


@pytest.mark.parametrize("name", CLASSES)
def test_classes(name):
    kind = CLASSES[name]
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind) if not field.name.startswith("_")]
    else:
        fields = list(inspect.signature(kind).parameters) if "__init__" in vars(kind) else []
    missing = [field for field in fields if field not in described(text(*ours(kind))) | settings(kind)]
    missing += [] if ">>>" in text(kind) else [">>>"]
    for member in {member for base in ours(kind) for member in vars(base) if not member.startswith("_")}:
        # A method that overrides another says only what differs.
        versions = [getattr(base, member) for base in ours(kind) if member in vars(base)]
        if inspect.isroutine(versions[0]) and callable(versions[0]):
            missing += [f"{member}: {part}" for part in lacks(versions[0], text(*versions))]
        elif isinstance(versions[0], property) and not text(*versions).strip():
            missing.append(member)
    assert sorted(missing) == []


def classes_in(hint):
    inner = {kind for argument in typing.get_args(hint) for kind in classes_in(argument)}
    return inner | ({hint} if inspect.isclass(hint) and ours(hint) else set())


@pytest.mark.parametrize(
    "name", [name for name in NAMED if er.Noise not in getattr(NAMED[name], "__mro__", ())]
)
def test_the_types_in_a_signature_are_exported(name):
    """A noise is left out: its `at` gives an object of which only `draw` is promised."""
    members = (
        inspect.getmembers(CLASSES[name], inspect.isfunction) if name in CLASSES else [(name, NAMED[name])]
    )
    public = [function for member, function in members if not member.startswith("_")]
    hints = [hint for function in public for hint in inspect.get_annotations(function).values()]
    assert {kind for hint in hints for kind in classes_in(hint)} <= set(CLASSES.values())
