"""`write_report`: fill in the template of an audit or of a comparison."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from elbowroom._audit import AuditResult, ComparisonResult, overview
from elbowroom._audit.pictures import is_image
from elbowroom._audit.wording import of_gate
from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write
from elbowroom._norm import Norm
from elbowroom._report import charts, comparison, examples, tables
from elbowroom._report.model import ModelSections
from elbowroom._results.figures import FigureKind
from elbowroom._style import COLOURS, count, figure, percent, points

_MARKS = (FigureKind.EXACT, FigureKind.UPPER_BOUND, FigureKind.LOWER_BOUND, FigureKind.ESTIMATE)


def write_report(results: AuditResult | ComparisonResult | list[AuditResult], path: PathLike) -> None:
    """Write one self-contained HTML page, atomically.

    The page holds no cell, id or picture from the data, unless the result was made with `examples=True`.
    A picture has whole levels and a limited range, so its caption is the model's answer to those very pixels,
    and a remark says where that differs from what was measured. The same result gives the same bytes.

    Args:
        results: What `audit` or `compare` returned, or `load_result` read; alone, or as a list of one.
        path: The file to write.

    >>> from elbowroom import LinearModel, compare
    >>> x, labels = [[-1.0], [1.0]] * 50, [0, 1] * 50
    >>> write_report(compare(LinearModel([1.0]), LinearModel([1.0], 0.6), x, labels, budget=0.5), "both.html")
    """
    if isinstance(results, list) and len(results) == 1:
        results = results[0]
    if isinstance(results, ComparisonResult):
        page = _render("comparison.html", result=results._to_share(), comparison=comparison)
    elif isinstance(results, AuditResult):
        audit = results._to_share()
        page = _render(
            "audit.html",
            audit=audit,
            model=ModelSections.of(audit),
            gate=of_gate(audit).partition(": ")[2],
            norm=Norm(audit.norm),
            images=is_image(audit.sample_shape),
        )
    else:
        raise InputError(
            f"A report is made from one audit or one comparison, but got a {type(results).__name__}. To set "
            "two models side by side, use compare."
        )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # a file's name need not be valid Unicode


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, examples=examples, overview=overview, tables=tables)
    environment.globals.update(FigureKind=FigureKind, MARKS=_MARKS, COLOURS=COLOURS)
    environment.filters.update(count=count, figure=figure, percent=percent, points=points)
    return environment.get_template(template).render(**values)
