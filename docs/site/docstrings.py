"""A Griffe extension. The docstrings are plain text for `help()`, and the site needs Markdown."""

import inspect
import re
from textwrap import indent
from typing import Any

import griffe

import elbowroom as er

_PUBLIC = {name: f"elbowroom.{name}" for name in er.__all__}
_PUBLIC |= {name: f"{f.__module__}.{name}" for name, f in inspect.getmembers(er, inspect.isfunction)}
_PUBLIC |= {name: f"elbowroom.theory.{name}" for name in er.theory.__all__}


def _markdown(match: re.Match[str]) -> str:
    if (code := match["code"]) is None:
        return "&lt;" if match[0] == "<" else f"\\{match[0]}"
    return f"[`{code}`][{_PUBLIC[code]}]" if code in _PUBLIC else match[0]


class PlainText(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        # The annotations are private aliases, and the docstrings say in words what is taken and given.
        if isinstance(obj, griffe.Function):
            obj.returns = None
            for parameter in obj.parameters:
                parameter.annotation = None
        elif isinstance(obj, griffe.Attribute):
            obj.annotation = None
        if obj.docstring is None:
            return
        text, prompt, example = obj.docstring.value.partition(">>>")
        # Formulas are full of what Markdown takes for emphasis and links: r*, ||s||_p, weights[c, j].
        text = re.sub(r"`(?P<code>[^`]*)`|[*\[]|\b_|<(?=\w)", _markdown, text)
        # Griffe ends a name at a space, but one entry may describe several arguments.
        text = re.sub(r"(?m)(?<=^    )\w+(, \w+)+:", lambda names: names[0].replace(" ", "\xa0"), text)
        # A list of returned values would open with the dash that follows a type.
        text = re.sub(r"(?m)^(Returns|Yields):\n +", r"**\1:** ", text)
        obj.docstring.value = text + (f"Examples:\n{indent(prompt + example, '    ')}" if prompt else "")
