"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import elbowroom as er
from elbowroom._cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = {name: ROOT / name for name in ("README.md", "CHANGELOG.md")}
PAGES |= {page.relative_to(ROOT / "docs").as_posix(): page for page in sorted(ROOT.glob("docs/**/*.md"))}
NEEDS = {"proofs.md": "torch", "guides/paper.md": "torch", "guides/cluster.md": "distributed"}
NEEDS["guides/sensor-noise.md"] = "pyts"


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name):
    """Each block of code, as the line of text before it, its language and its content."""
    return re.findall(r"([^\n]*)\n+^```(\w+)\n(.*?)^```", text(name), re.DOTALL | re.MULTILINE)


def commands(script):
    return re.findall(r"^elbowroom .*", script.replace("\\\n", ""), re.MULTILINE)


def wording(output):
    """The words alone, since figures vary with the libraries' versions and tables with the terminal."""
    return " ".join(re.findall(r"[A-Za-z]+", output))


SLOW = dict.fromkeys(["guides/sensor-noise.md", "guides/cluster.md"], pytest.mark.slow)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=SLOW.get(name, ())) for name in PAGES if "```python" in text(name)]
)
def test_examples_run(name, tmp_path, monkeypatch, capsys):
    """A page's `python` blocks run in order, in one folder.

    The tutorial and the guides make their own files, so their `sh` commands run too, and what a `text` block
    quotes must have been printed. `py` and `bash` blocks need the reader's own files, and do not run.
    """
    pytest.importorskip(NEEDS.get(name, "elbowroom"))
    monkeypatch.chdir(tmp_path)
    names, whole = {}, name.startswith(("tutorial", "guides/"))
    for lead, language, code in blocks(name):
        if language == "python":
            exec(compile(code, name, "exec"), names)
        elif language == "toml":
            Path(re.search(r"`(\S+\.toml)`", lead)[1]).write_text(code, encoding="utf-8")
        elif language == "sh" and whole:
            for command in commands(code):
                monkeypatch.setattr("sys.argv", shlex.split(command, comments=True))
                with pytest.raises(SystemExit) as stop:
                    main()
                assert stop.value.code == command.endswith("# exits with 1"), command
        elif language == "text" and whole:
            printed = wording(capsys.readouterr().out)
            assert [line for line in code.splitlines() if wording(line) not in printed] == []
    plt.close("all")


def test_commands_parse():
    scripts = [code for name in PAGES for _, language, code in blocks(name) if language in ("sh", "bash")]
    found = commands("".join(scripts))
    assert found
    for command in found:
        app.parse_args(shlex.split(command, comments=True)[1:], exit_on_error=False)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(name)):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_api_page_names_everything_public():
    assert [name for name in er.__all__ if not re.search(rf"`{name}\b", text("api.md"))] == []
