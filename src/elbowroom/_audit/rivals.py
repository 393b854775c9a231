"""Audits of several models on the same data: each against the first, on the rows that both were scored on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit.answer import of_gate
from elbowroom._audit.difference import Difference, Pair, signed
from elbowroom._audit.result import AuditResult
from elbowroom._audit.scored import Scored
from elbowroom._norm import Norm
from elbowroom._results.records import encode
from elbowroom._results.result import Table
from elbowroom._style import count, enumerated, percent


def mismatch(audits: Sequence[AuditResult]) -> str:
    """What keeps audits from being set side by side, if anything."""
    noisy = [audit.noise for audit in audits if audit.noise]
    for what, values in {
        "data": [f"{a.data_name} ({count(a.n_rows, 'row')} of shape {a.sample_shape})" for a in audits],
        "norm": [str(Norm(audit.norm)) for audit in audits],
        "noise": [f"{noise.noise} at flip probability {noise.flip_probability:g}" for noise in noisy],
    }.items():
        if len(distinct := list(dict.fromkeys(values))) > 1:
            return f"the same {what}, but these have {distinct[0]} and {distinct[1]}"
    return ""


def by_name(audits: Sequence[AuditResult]) -> dict[str, AuditResult]:
    """The audits under their models' names, which are numbered if some are alike."""
    names = [audit.model_name or "The data alone" for audit in audits]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return dict(zip(names, audits, strict=True))


@dataclass(frozen=True)
class _Figure:
    """Two models' accuracies `under` some kind of change, at one `level` of it, on `n` rows."""

    under: str
    level: str
    n: int
    found: Difference
    exact: tuple[bool, ...] = (True, True)


@dataclass(frozen=True)
class Rivals:
    audits: dict[str, AuditResult]  # those that have an accuracy, by name

    @staticmethod
    def of(audits: Sequence[AuditResult]) -> "Rivals | None":
        scored = {name: audit for name, audit in by_name(audits).items() if audit.scored}
        return Rivals(scored) if len(scored) > 1 and not mismatch(audits) else None

    @cached_property
    def _figures(self) -> dict[tuple[str, str], list[_Figure]]:
        (first, old), *others = self.audits.items()
        return {(first, name): _paired(old, new) for name, new in others}

    @property
    def _sure(self) -> str:
        return f"{percent(next(iter(self.audits.values())).confidence, 0)} interval"

    def answer(self) -> str:
        sentences = [_verdict(*names, figures) for names, figures in self._figures.items()]
        figures = next(iter(self._figures.values()))
        if len(sentences) == 1 and (shown := [f.found for f in figures if f.found.lower * f.found.upper > 0]):
            most = max(shown, key=lambda found: abs(found.difference))
            sentences.append(
                f"The largest clear difference is {signed(most.difference)} points ({most.name}; "
                f"{self._sure} {most.interval})."
            )
        return " ".join(sentences)

    def tables(self) -> list[Table]:
        def line(figure: _Figure) -> tuple[str, ...]:
            found = figure.found
            pairs = zip((found.old, found.new), figure.exact, strict=True)
            shares = (("" if exact else "at most ") + percent(share) for share, exact in pairs)
            return found.name, *shares, signed(found.difference), found.interval, f"{figure.n:,}"

        return [
            Table(("accuracy", *names, "points", self._sure, "rows"), tuple(map(line, figures)))
            for names, figures in self._figures.items()
            if figures
        ]

    def details(self) -> str:
        sentences = ["Each difference is paired on the same rows, and each interval holds on its own."]
        if not all(all(figure.exact) for figures in self._figures.values() for figure in figures):
            sentences.append(
                "Each model was attacked apart, so one that is harder to search may be flattered; `compare` "
                "also tries each one's adversarial points on the other."
            )
        first, *others = self.audits.values()
        if not all(_same_threat(first, other) for other in others):
            sentences.append("Audits with other bounds or feature rules are compared on clean rows only.")
        return " ".join(sentences)

    def blocks(self) -> list[str | Table]:
        gates = "\n".join(filter(None, map(of_gate, self.audits.values())))
        return [*filter(None, [self.answer(), gates]), *self.tables(), self.details()]


def _verdict(old: str, new: str, figures: list[_Figure]) -> str:
    if not figures:
        return f"{new} and {old} were measured on different rows. Audit both with one seed to compare them."

    def where(shown: list[_Figure]) -> str:
        parts = []
        for under in dict.fromkeys(figure.under for figure in shown):
            levels = [figure.level for figure in shown if figure.under == under]
            every = len(levels) == sum(figure.under == under for figure in figures) > 1
            at = "every level" if every else enumerated(levels, 3)
            parts.append(f"{under} (at {at})" if at else under)
        return enumerated(parts)

    ways = {
        "better": [figure for figure in figures if figure.found.lower > 0],
        "worse": [figure for figure in figures if figure.found.upper < 0],
    }
    if not (said := [f"{way} {where(shown)}" for way, shown in ways.items() if shown]):
        return f"No figure shows {new} to be better or worse than {old}."
    return f"Against {old}, {new} is {', but '.join(said)}."


def _same_threat(old: AuditResult, new: AuditResult) -> bool:
    assert old.distance and new.distance
    return bool(encode([old.distance.bounds, old.rules]) == encode([new.distance.bounds, new.rules]))


def _paired(old: AuditResult, new: AuditResult) -> list[_Figure]:
    assert (
        old.distance
        and new.distance
        and old.distance.correct is not None
        and new.distance.correct is not None
    )
    figures = []

    def add(name: str, under: str, level: str, pair: Pair, exact: tuple[bool, ...] = (True, True)) -> None:
        if n := len(pair.counted.old):
            figures.append(_Figure(under, level, n, Difference.of(name, pair, old.confidence), exact))

    one, other = old.noise_accuracy, new.noise_accuracy
    if one and other and (old.seed, len(one.correct)) == (new.seed, len(other.correct)):
        clean = Pair.of(one.correct, other.correct)
    else:  # only the samples' rows are known to be the same
        _, i, j = np.intersect1d(old.rows, new.rows, return_indices=True)
        clean, one = Pair.of(old.distance.correct[i], new.distance.correct[j]), None
    add("clean", "on clean rows", "", clean)
    if not _same_threat(old, new):
        return figures
    shared = np.isin(old.budget, new.budget)
    places = np.flatnonzero(shared if shared.any() else ~shared)
    first, second = (_scored_at(audit, old.budget[places]) for audit in (old, new))
    _, i, j = np.intersect1d(first.rows, second.rows, return_indices=True)
    under = "under attack" if (first.exact & second.exact).all() else "under the attacks tried"
    for k, name in enumerate(old.budget_names[place] for place in places):
        kept = ~first.broken[i, k], ~second.broken[j, k]
        unproved = kept[0] & ~first.proved[i, k], kept[1] & ~second.proved[j, k]
        pair = Pair.of(*kept, unproved[0] & old.certify, unproved[1] & new.certify)
        add(f"{Norm(old.norm)} budget {name}", under, name, pair, tuple(not rows.any() for rows in unproved))
    if one and other and encode([one.snr_db, one.bounds]) == encode([other.snr_db, other.bounds]):
        for k, name in enumerate(one._levels.names):
            add(f"noise {name}", "under noise", name, Pair.of(one.right[:, k], other.right[:, k]))
    return figures


def _scored_at(audit: AuditResult, budget: FloatArray) -> Scored:
    """At budgets that the audit was not given, only its sample's distances tell."""
    assert audit.scored and audit.distance
    if not np.isin(budget, audit.budget).all():
        return Scored.of(audit.rows, audit.distance, budget)
    places = [audit.budget.tolist().index(size) for size in budget]
    return Scored(audit.scored.rows, audit.scored.broken[:, places], audit.scored.proved[:, places])
