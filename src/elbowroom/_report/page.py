"""`write_report`: check that the audits belong on one page, and fill in the template."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from elbowroom._audit import AuditResult
from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write
from elbowroom._norm import Norm
from elbowroom._report import charts, headlines, pictures, tables
from elbowroom._report.marks import Mark
from elbowroom._report.measured import Measured
from elbowroom._style import COLOURS, count, figure, percent


def write_report(results: AuditResult | Sequence[AuditResult], path: PathLike) -> None:
    """Write one self-contained HTML page, atomically.

    Args:
        results: What `audit` or `load_result` returned. Several audits of the same data, in the same norm
            and with the same noise, are compared on the page.
    """
    audits = list(results) if isinstance(results, list | tuple) else [results]
    page = _render(_comparable(audits))
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # a file's name need not be valid Unicode


def _comparable(audits: list[Any]) -> list[AuditResult]:
    strays = [type(audit).__name__ for audit in audits if not isinstance(audit, AuditResult)]
    if strays or not audits:
        found = f"a {strays[0]}" if strays else "none"
        raise InputError(f"A report is made from the results of audit, but got {found}. Run audit first.")
    noisy = [audit.noise for audit in audits if audit.noise]
    for what, values in {
        "data": [f"{a.data_name} ({count(a.n_rows, 'row')} of shape {a.sample_shape})" for a in audits],
        "norm": [str(Norm(audit.norm)) for audit in audits],
        "noise": [f"{noise.noise} at flip probability {noise.flip_probability:g}" for noise in noisy],
    }.items():
        if len(distinct := list(dict.fromkeys(values))) > 1:
            raise InputError(
                f"One page compares audits of the same {what}, but these have {distinct[0]} and "
                f"{distinct[1]}. Write a report for each."
            )
    return audits


def _render(audits: list[AuditResult]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        charts=charts, headlines=headlines, pictures=pictures, tables=tables, Mark=Mark
    )
    environment.filters.update(count=count, figure=figure, percent=percent)
    named = dict(zip(_names(audits), audits, strict=True))
    with_model = [(name, audit) for name, audit in named.items() if audit.distance is not None]
    models = [
        Measured.of(audit, name, COLOURS[k % len(COLOURS)]) for k, (name, audit) in enumerate(with_model)
    ]
    return environment.get_template("page.html").render(
        audits=named, models=models, notes=_notes(named), first=audits[0], norm=Norm(audits[0].norm)
    )


def _notes(audits: dict[str, AuditResult]) -> list[str]:
    """Each note once, under its audit's name unless all share it."""
    shared = set.intersection(*(set(audit.notes) for audit in audits.values()))
    notes = (n if n in shared else f"{name}: {n}" for name, audit in audits.items() for n in audit.notes)
    return list(dict.fromkeys(notes))


def _names(audits: list[AuditResult]) -> list[str]:
    """A name for each audit, numbered where models share one."""
    names = [audit.model_name or "The data alone" for audit in audits]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]
