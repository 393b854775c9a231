"""What a program may rely on: public names, their arguments and members, and the commands' flags.

`python tests/releases/surface.py > tests/releases/COMMIT.json` pins a release.
"""

import dataclasses
import inspect
import json

import elbowroom as er
from elbowroom._cli import app


def arguments(function):
    """Each argument's position (None if it is passed by name only) and default."""
    return {
        name: [
            None if p.kind is p.KEYWORD_ONLY else k,
            "required" if p.default is p.empty else repr(p.default),
        ]
        for k, (name, p) in enumerate(inspect.signature(function).parameters.items())
    }


def of_class(name, kind):
    members = {member for member in dir(kind) if not member.startswith("_")}
    members |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    found = {}
    for member in sorted(members):
        value = getattr(kind, member, None)
        found[f"{name}.{member}"] = arguments(value) if inspect.isfunction(value) else {}
    return found | {name: {} if issubclass(kind, Exception) else arguments(kind)}


def of_command(command):
    flags = [a for a in command.assemble_argument_collection() if a.parse and not a.children]
    return {
        flag.name: [flag.index if flag.is_positional_only() else None, repr(flag.field_info.default)]
        for flag in flags
    }


def surface():
    found = {}
    named = {name: getattr(er, name) for name in er.__all__ if name != "theory"}
    named |= {f"theory.{name}": getattr(er.theory, name) for name in er.theory.__all__}
    for name, value in named.items():
        found |= of_class(name, value) if inspect.isclass(value) else {name: arguments(value)}
    return found | {f"elbowroom {name}": of_command(app[name]) for name in app if not name.startswith("-")}


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in surface().items()) + "\n}")
