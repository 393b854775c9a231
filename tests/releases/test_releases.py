"""The names, arguments and flags that a release documented still exist."""

import dataclasses
import inspect
import json
from pathlib import Path

import pytest

import elbowroom as er
from elbowroom._cli import app

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


def arguments(function):
    return list(inspect.signature(function).parameters)


def of_class(name, kind):
    members = {member for member in dir(kind) if not member.startswith("_")}
    if dataclasses.is_dataclass(kind):
        members |= {field.name for field in dataclasses.fields(kind)}
    found = {name: [] if issubclass(kind, Exception) else arguments(kind)}
    for member in members:
        value = getattr(kind, member, None)
        found[f"{name}.{member}"] = arguments(value) if inspect.isfunction(value) else []
    return found


def flags(command):
    return [flag.name for flag in command.assemble_argument_collection() if flag.parse and not flag.children]


def surface():
    """Every public name, with its arguments or flags. A release's file holds this, as JSON."""
    found = {f"elbowroom {name}": flags(app[name]) for name in app if not name.startswith("-")}
    named = {name: getattr(er, name) for name in er.__all__ if name != "theory"}
    named |= {f"theory.{name}": getattr(er.theory, name) for name in er.theory.__all__}
    for name, value in named.items():
        found |= of_class(name, value) if inspect.isclass(value) else {name: arguments(value)}
    return found


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_arguments_and_flags_exist(release):
    now = surface()
    for name, released in json.loads(release.read_text()).items():
        assert name in now
        typed = {word for word in released if " " not in word}  # not a placeholder, such as "[MODEL] DATA"
        assert typed <= set(now[name]), name
