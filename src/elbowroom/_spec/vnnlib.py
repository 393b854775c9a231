"""Reading a property in VNN-LIB 1.0: the inputs X_i and outputs Y_j that are *unsafe* together.

The format's own parser gives each assertion's tree. This module multiplies the assertions out into
alternatives, each a box of inputs and a polytope of outputs, and gathers the polytopes of each box.
"""

import gzip
import math
import re
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._errors import InputError, require
from elbowroom._files import PathLike, remember_input
from elbowroom._spec.criteria.conditions import LinearConditions

MOST_BYTES = 2**25  # of text, which holds a box around a photograph of 224 x 224 x 3
MOST_ALTERNATIVES = 10_000
MOST_NUMBERS = 2**24  # in all the boxes, and in all the polytopes
_VARIABLE = re.compile(r"([XY])_(0|[1-9]\d{0,8})")
_OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">="}


@dataclass(frozen=True)
class Box:
    """The inputs from `lower` to `upper`, and the outputs that are unsafe for them."""

    lower: FloatArray
    upper: FloatArray
    unsafe: LinearConditions


@dataclass(frozen=True)
class Property:
    n_inputs: int
    n_outputs: int
    boxes: list[Box]


class _Condition(NamedTuple):
    """sum of terms[name] * variable >= limit, or > limit."""

    terms: dict[str, float]
    limit: float
    is_strict: bool


_Alternatives = list[tuple[_Condition, ...]]  # any one of which must hold as a whole


class _Refusal(Exception):
    """What is wrong with the command that is being read."""


def read_property(path: PathLike) -> Property:
    """Raises an `InputError` that names the line, for a file that is malformed, not linear or too large."""
    vnnlib = require("vnnlib.errors", "verify", "A VNN-LIB property")
    reader = _Reader(_text_of(path))
    try:
        alternatives = reader.read()
    except (vnnlib.VnnLibError, _Refusal, ValueError, OverflowError) as error:
        reason = "the file ends inside a command" if reader.has_ended else str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as VNN-LIB 1.0, at line {reader.line}: {reason}.") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply at line {reader.line}.") from None
    try:
        n_inputs, n_outputs = (_count(reader.variables, letter) for letter in "XY")
        return Property(n_inputs, n_outputs, _boxes(reader.always, alternatives, n_inputs, n_outputs))
    except _Refusal as error:
        raise InputError(f"{path} cannot be verified: {error}.") from error


def _text_of(path: PathLike) -> str:
    file = Path(path).expanduser()
    try:
        with file.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            content = stream.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read the property {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} holds more than {MOST_BYTES // 2**20} MB of text, which is the limit.")
    remember_input(file)
    return content.decode("utf-8-sig", errors="replace")


class _Reader:
    """Reads command by command.

    Attributes:
        line: The number of the line that was last taken up.
        variables: The names that have been declared.
        always: The conditions that hold in every alternative.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self.line = 1
        self.has_ended = False
        self.variables: set[str] = set()
        self.always: list[_Condition] = []

    def read(self) -> _Alternatives:
        from vnnlib.parser import Assert, VnnLibParser
        from vnnlib.tokenizer import EOF

        parser = VnnLibParser(self._tokens())
        alternatives: _Alternatives = [()]
        parser.advance_token_stream()
        with warnings.catch_warnings(action="ignore"):  # at each negative number, which SMT-LIB does not have
            while parser.curr_token != EOF:
                first_line = self.line
                command = parser.parse_command()
                # The parser has looked ahead to the next command, but a refusal from here on is of this one.
                next_line, self.line = self.line, first_line
                self.has_ended = False
                if not isinstance(command, Assert):
                    self._declare(command.symbol, command.sort)
                elif len(found := _alternatives(command.term, holds=True)) == 1:
                    self.always += found[0]
                else:
                    alternatives = _all_of([alternatives, found])
                self.line = next_line
        return alternatives

    def _tokens(self) -> Iterator[tuple[str, str]]:
        """Line by line, since the parser keeps no places."""
        from vnnlib.tokenizer import EOF, tokenize

        for number, line in enumerate(self._text.split("\n"), 1):
            code = line.partition(";")[0]
            if code.strip():
                self.line = number
                yield from (token for token in tokenize(f"{code} ", strict=False) if token != EOF)
        self.has_ended = True
        while True:
            yield EOF

    def _declare(self, name: str, sort: str) -> None:
        if not _VARIABLE.fullmatch(name) or sort != "Real":
            raise _Refusal(f"it declares {name[:40]} as {sort}, but variables must be X_i or Y_j, and Real")
        self.variables.add(name)


def _alternatives(term: Any, holds: bool) -> _Alternatives:
    """The disjunctive normal form of a formula, or of its negation."""
    name = _operator(term)
    operands: tuple[Any, ...] = getattr(term, "terms", ())
    if name in ("true", "false"):
        return [()] if (name == "true") == holds else []
    if name == "not" and len(operands) == 1:
        return _alternatives(operands[0], not holds)
    if name in ("and", "or"):
        parts = [_alternatives(operand, holds) for operand in operands]
        needs_all = name == "and"
    elif name == "=>" and len(operands) >= 2:
        parts = [_alternatives(premise, not holds) for premise in operands[:-1]]
        parts.append(_alternatives(operands[-1], holds))
        needs_all = False
    elif name in (*_OPPOSITES, "=") and len(operands) >= 2:
        relations = [">=", "<="] if name == "=" else [name]
        if not holds:
            relations = [_OPPOSITES[relation] for relation in relations]
        sides = pairwise(map(_linear, operands))
        parts = [_comparison(left, relation, right) for left, right in sides for relation in relations]
        needs_all = True
    else:
        raise _Refusal(f"it has {name} where a comparison, or an and, or, not or => of some, is needed")
    return _all_of(parts) if needs_all == holds else _any_of(parts)


def _all_of(parts: list[_Alternatives]) -> _Alternatives:
    n_alternatives = math.prod(map(len, parts))
    longest = sum(max(map(len, part), default=0) for part in parts)
    _check_size(n_alternatives, n_alternatives * longest)
    return [tuple(condition for chosen in choice for condition in chosen) for choice in product(*parts)]


def _any_of(parts: list[_Alternatives]) -> _Alternatives:
    alternatives = [alternative for part in parts for alternative in part]
    _check_size(len(alternatives), sum(map(len, alternatives)))
    return alternatives


def _check_size(n_alternatives: int, n_numbers: int) -> None:
    if n_alternatives > MOST_ALTERNATIVES:
        raise _Refusal(f"its ands and ors multiply out to more than {MOST_ALTERNATIVES:,} alternatives")
    if n_numbers > MOST_NUMBERS:
        raise _Refusal(f"its alternatives hold more than {MOST_NUMBERS:,} numbers in all")


def _comparison(left: dict[str, float], relation: str, right: dict[str, float]) -> _Alternatives:
    difference = _sum([left, _scaled(right, -1)] if relation.startswith(">") else [right, _scaled(left, -1)])
    if not all(map(math.isfinite, difference.values())):
        raise _Refusal("it has a number that is not finite")
    limit = -difference.pop("", 0.0)
    terms = {name: weight for name, weight in difference.items() if weight != 0}
    is_strict = relation in ("<", ">")
    if not terms:
        return [()] if limit < 0 or (limit == 0 and not is_strict) else []
    if len(terms) > 1 and any(name.startswith("X") for name in terms):
        names = " and ".join([*terms][:2])
        raise _Refusal(
            f"a condition ties {names} together, but each input may only be compared with a number"
        )
    return [(_Condition(terms, limit, is_strict),)]


def _linear(term: Any) -> dict[str, float]:
    """Each variable's weight, and the constant under the empty name."""
    name = _operator(term)
    if isinstance(name, int | float):
        return {"": float(name)}
    if type(term).__name__ == "Identifier" and _VARIABLE.fullmatch(name):
        return {name: 1.0}
    if name not in ("+", "-", "*", "/") or not getattr(term, "terms", ()):
        raise _Refusal(f"it has {name[:40]} where a number, a variable, or +, -, * or / of some is needed")
    first, *rest = map(_linear, term.terms)
    if name == "+":
        return _sum([first, *rest])
    if name == "-":
        return _sum([first, _scaled(_sum(rest), -1)]) if rest else _scaled(first, -1)
    for other in rest:
        if name == "*" and set(first) == {""}:
            first, other = other, first
        if set(other) != {""}:
            raise _Refusal("it multiplies or divides by a variable, which is not linear")
        if name == "/" and other[""] == 0:
            raise _Refusal("it divides by 0")
        first = _scaled(first, other[""]) if name == "*" else {k: v / other[""] for k, v in first.items()}
    return first


def _operator(term: Any) -> Any:
    """The name of the function that a term applies; or else its own name or value."""
    return getattr(term, "function", term).value


def _scaled(terms: dict[str, float], factor: float) -> dict[str, float]:
    return {name: factor * weight for name, weight in terms.items()}


def _sum(parts: list[dict[str, float]]) -> dict[str, float]:
    total: dict[str, float] = {}
    for part in parts:
        for name, weight in part.items():
            total[name] = total.get(name, 0) + weight
    return total


def _count(variables: set[str], letter: str) -> int:
    n = sum(name.startswith(letter) for name in variables)
    for k in range(max(n, 1)):
        if f"{letter}_{k}" not in variables:
            raise _Refusal(f"it does not declare {letter}_{k}")
    return n


def _boxes(always: list[_Condition], alternatives: _Alternatives, n_inputs: int, n_outputs: int) -> list[Box]:
    whole = np.full(n_inputs, -np.inf), np.full(n_inputs, np.inf)
    common_box = _narrowed(*whole, always)
    common_faces = [condition for condition in always if not _is_on_input(condition)]
    by_box: dict[bytes, tuple[FloatArray, FloatArray, list[list[_Condition]]]] = {}
    most_faces = 1
    for alternative in alternatives:
        lower, upper = _narrowed(*common_box, alternative)
        if (lower > upper).any():
            continue
        if not np.isfinite(upper - lower).all():
            k = np.argmin(np.isfinite(upper - lower))
            raise _Refusal(f"X_{k} needs both a lower and an upper limit, in every alternative")
        faces = common_faces + [condition for condition in alternative if not _is_on_input(condition)]
        by_box.setdefault(lower.tobytes() + upper.tobytes(), (lower, upper, []))[2].append(faces)
        most_faces = max(most_faces, len(faces))
        _check_size(0, max(len(by_box) * n_inputs, len(alternatives) * most_faces * n_outputs))
    return [Box(lower, upper, _unsafe(polytopes, n_outputs)) for lower, upper, polytopes in by_box.values()]


def _is_on_input(condition: _Condition) -> bool:
    return next(iter(condition.terms)).startswith("X")


def _narrowed(lower: FloatArray, upper: FloatArray, conditions: Any) -> tuple[FloatArray, FloatArray]:
    lower, upper = lower.copy(), upper.copy()
    for condition in filter(_is_on_input, conditions):
        ((name, weight),) = condition.terms.items()
        k = int(name[2:])
        end = condition.limit / weight
        if condition.is_strict:
            end = math.nextafter(end, math.copysign(math.inf, weight))
        if weight > 0:
            lower[k] = max(lower[k], end)
        else:
            upper[k] = min(upper[k], end)
    return lower, upper


def _unsafe(polytopes: list[list[_Condition]], n_outputs: int) -> LinearConditions:
    """A polytope with fewer faces than the others repeats them, and one with none has 0 >= -1."""
    n_faces = max(1, *map(len, polytopes))
    matrix = np.zeros((len(polytopes), n_faces, n_outputs))
    limits = np.full((len(polytopes), n_faces), -1.0)
    for k, faces in enumerate(polytopes):
        for place in range(n_faces if faces else 0):
            terms, limit, is_strict = faces[place % len(faces)]
            matrix[k, place, [int(name[2:]) for name in terms]] = [*terms.values()]
            limits[k, place] = math.nextafter(limit, math.inf) if is_strict else limit
    return LinearConditions(matrix, limits)
