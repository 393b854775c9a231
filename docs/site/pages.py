"""MkDocs hooks that add the pages which docs/ does not hold, such as the README and the reference."""

import inspect
import posixpath
import re
from pathlib import Path
from typing import Any

from cyclopts.docs.markdown import generate_markdown_docs
from mkdocs.structure.files import File, Files

import elbowroom as er
from elbowroom._cli import app

ROOT = Path(__file__).parents[2]
_AT_ROOT = {"index.md": ROOT / "README.md", "changelog.md": ROOT / "CHANGELOG.md"}
NAMES = [name for name in er.__all__ if name != "theory"]
COMMANDS = [name for name in app if not name.startswith("-")]
_LINK = re.compile(r'(?<=\]\()(?!https?:)[^)#]+|(?<=src=")[^"]+')
# Records that results hold, and that users read but never make.
_PARTS = {
    "AuditResult": "_audit.verdict.Verdict",
    "ConcentrationResult": "_limits.concentration.result.ConcentrationEstimate",
}


def on_config(config: Any) -> None:
    classes = [name for name in NAMES if inspect.isclass(getattr(er, name))]
    functions = [name for name in NAMES if name not in classes]
    next(entry["Reference"] for entry in config.nav if "Reference" in entry).extend(
        [
            {"Commands": [{name: f"commands/{name}.md"} for name in COMMANDS]},
            {"Functions": [{name: f"reference/{name}.md"} for name in [*functions, "theory"]]},
            {"Classes": [{name: f"reference/{name}.md"} for name in classes]},
        ]
    )


def on_files(files: Files, config: Any) -> Files:
    pages = {address: path.read_text(encoding="utf-8") for address, path in _AT_ROOT.items()}
    pages |= {f"reference/{name}.md": _reference(name) for name in er.__all__}
    pages |= {f"commands/{name}.md": _command(name) for name in COMMANDS}
    for page in [*_AT_ROOT.values(), *ROOT.glob("docs/**/*.md")]:
        for link in _LINK.findall(page.read_text(encoding="utf-8")):
            path = (page.parent / link).resolve()
            if path.exists() and _address(path).startswith("source/"):
                pages[_address(path)] = _listing(path)
    for address, content in pages.items():
        files.append(File.generated(config, address, content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Point links that work in the repository at the site's pages, and public names at the reference."""
    address = page.file.src_uri
    if page.file.generated_by and address not in _AT_ROOT:
        return markdown
    folder = ROOT if address in _AT_ROOT else (ROOT / "docs" / address).parent

    def relative(target: str) -> str:
        return posixpath.relpath(target, posixpath.dirname(address))

    def linked(match: re.Match[str]) -> str:
        if match["name"] in er.__all__:
            return f"[{match[0]}]({relative('reference/' + match['name'] + '.md')})"
        if match["command"] in COMMANDS:
            return f"[{match[0]}]({relative('commands/' + match['command'] + '.md')})"
        return match[0]

    markdown = _LINK.sub(lambda link: relative(_address((folder / link[0]).resolve())), markdown)
    kept = r"^```(?s:.*?)^```|^#.*|\[[^\]\n]*\]\("  # code blocks, headings and links
    return re.sub(
        rf"(?m){kept}|`(?:elbowroom (?P<command>\w+)|(?P<name>\w+)(?=[`(]))?[^`]*`", linked, markdown
    )


def _address(path: Path) -> str:
    if path.is_relative_to(ROOT / "docs") and path.suffix != ".py":
        return path.relative_to(ROOT / "docs").as_posix()
    listing = f"source/{path.relative_to(ROOT).as_posix()}.md"
    return next((address for address, page in _AT_ROOT.items() if page == path), listing)


def _reference(name: str) -> str:
    value = getattr(er, name)
    # Griffe takes `elbowroom.audit` for the module of that name, so a function goes by its own path.
    path = f"{value.__module__}.{name}" if inspect.isfunction(value) else f"elbowroom.{name}"
    page = f"::: {path}\n    options: {{ inherited_members: true }}\n"
    if er.Result in getattr(value, "__mro__", ())[1:]:
        page += "\nIt also has every attribute and method of a [`Result`](Result.md).\n"
    if name in _PARTS:
        page += f"\n::: elbowroom.{_PARTS[name]}\n    options: {{ heading_level: 2, members: false }}\n"
    return page


def _command(name: str) -> str:
    return generate_markdown_docs(app, commands_filter=[name], no_root_title=True, generate_toc=False)


def _listing(path: Path) -> str:
    """A source file, or the names in a folder."""
    text = (
        path.read_text(encoding="utf-8")
        if path.is_file()
        else "\n".join(sorted(p.name for p in path.iterdir()))
    )
    return (
        f"---\nsearch:\n  exclude: true\n---\n# `{path.relative_to(ROOT).as_posix()}`\n\n"
        f"````{'python' if path.suffix == '.py' else 'text'}\n{text.rstrip()}\n````\n"
    )
