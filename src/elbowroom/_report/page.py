"""`write_report`: check that the results belong on one page, and fill in its template."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from elbowroom._audit import AuditResult, ComparisonResult
from elbowroom._audit.answer import of_gate
from elbowroom._audit.pictures import is_image
from elbowroom._audit.rivals import Rivals, by_name, mismatch
from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write
from elbowroom._norm import Norm
from elbowroom._report import charts, comparison, headlines, pictures, rows, tables
from elbowroom._report.marks import Mark
from elbowroom._report.measured import Measured
from elbowroom._style import COLOURS, count, figure, percent, points


def write_report(results: AuditResult | Sequence[AuditResult] | ComparisonResult, path: PathLike) -> None:
    """Write one self-contained HTML page, atomically.

    Args:
        results: What `audit` or `compare` returned, or `load_result` read. Several audits of the same data,
            in the same norm and with the same noise, are each compared with the first.
        path: The file to write.

    >>> from elbowroom import LinearModel, compare
    >>> x, labels = [[-1.0], [1.0]] * 50, [0, 1] * 50
    >>> write_report(compare(LinearModel([1.0]), LinearModel([1.0], 0.6), x, labels, budget=0.5), "both.html")
    """
    given: list[Any] = list(results) if isinstance(results, list | tuple) else [results]
    if len(given) == 1 and isinstance(given[0], ComparisonResult):
        page = _render("comparison.html", result=given[0], comparison=comparison)
    else:
        page = _of_audits(_comparable(given))
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # a file's name need not be valid Unicode


def _comparable(audits: list[Any]) -> list[AuditResult]:
    strays = [type(audit).__name__ for audit in audits if not isinstance(audit, AuditResult)]
    if strays or not audits:
        found = f"a {strays[0]}" if strays else "none"
        among = f" among {len(audits)} results" * (len(audits) > 1)
        raise InputError(f"A report is made from audits or from one comparison, but got {found}{among}.")
    if differing := mismatch(audits):
        raise InputError(f"One page compares audits of {differing}. Write a report for each.")
    return audits


def _of_audits(audits: list[AuditResult]) -> str:
    named, first = by_name(audits), audits[0]
    with_model = [(name, audit) for name, audit in named.items() if audit.distance is not None]
    models = {
        name: Measured.of(audit, name, COLOURS[k % len(COLOURS)])
        for k, (name, audit) in enumerate(with_model)
    }
    return _render(
        "audit.html",
        audits=named,
        models=models,
        rivals=Rivals.of(audits),
        notes=_notes(named),
        first=first,
        norm=Norm(first.norm),
        images=is_image(first.sample_shape),
    )


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        charts=charts, headlines=headlines, pictures=pictures, rows=rows, tables=tables
    )
    environment.globals.update(Mark=Mark, COLOURS=COLOURS, of_gate=of_gate)
    environment.filters.update(count=count, figure=figure, percent=percent, points=points)
    return environment.get_template(template).render(**values)


def _notes(audits: dict[str, AuditResult]) -> list[str]:
    """Each note once, under its audit's name unless all share it."""
    shared = set.intersection(*(set(audit.notes) for audit in audits.values()))
    notes = (n if n in shared else f"{name}: {n}" for name, audit in audits.items() for n in audit.notes)
    return list(dict.fromkeys(notes))
