"""No output costs an input, a read-only file or a file's mode, and a broken stream costs no output."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import elbowroom as er
from elbowroom._cli import main

TABLE = "a,label\n0.5,0\n1.5,1\n"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(TABLE)


@pytest.fixture
def result():
    return er.accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1)


@pytest.fixture
def refusal(monkeypatch, capsys):
    """What a command says as it stops with status 2, before it has measured anything."""

    def refusal(line):
        monkeypatch.setattr(er, "accuracy_ceiling", lambda *_, **__: pytest.fail("the work started"))
        monkeypatch.setattr("sys.argv", ["elbowroom", *line.split()])
        with pytest.raises(SystemExit, match="2"):
            main()
        return capsys.readouterr().err

    return refusal


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_data_is_not_replaced_under_another_name(refusal, result, link):
    link("d.csv", "other.csv")
    assert "given twice" in refusal("ceiling d.csv --budget 1 --csv other.csv")
    er.load_data("d.csv")
    for write in (result.save, lambda path: er.write_csv(result, path)):
        with pytest.raises(er.InputError, match="it is an input"):
            write("other.csv")
    assert Path("d.csv").read_text() == Path("other.csv").read_text() == TABLE


@pytest.mark.parametrize("output", ["--plot photos/a/0.png", "--plot store.png", "--csv photos/key.csv"])
def test_files_of_an_input_folder_are_not_replaced(refusal, output):
    for name in ("photos/a", "photos/b"):
        Path(name).mkdir(parents=True)
    for name in ("photos/a/0.png", "store.png"):
        Image.fromarray(np.zeros((2, 2), np.uint8)).save(name)
    Path("photos/b/0.png").symlink_to("../../store.png")
    Path("photos/key.csv").write_text(TABLE)
    assert "it is an input" in refusal(f"ceiling photos --budget 1 {output}")


def test_a_new_file_in_an_inputs_place_can_be_replaced(result):
    er.load_data("d.csv")
    Path("d.csv").unlink()
    er.write_csv(result, "d.csv")
    er.write_csv(result, "d.csv")
    assert "ceiling" in Path("d.csv").read_text()


def test_read_only_file_and_pipe_are_not_replaced(refusal, result):
    Path("kept.csv").write_text("mine")
    Path("kept.csv").chmod(0o444)
    Path("link.csv").symlink_to("kept.csv")
    assert "read-only" in refusal("ceiling d.csv --budget 1 --csv link.csv")
    os.mkfifo("pipe")
    for path, cause in (("kept.csv", "read-only"), ("pipe", "a pipe")):
        with pytest.raises(er.InputError, match=cause):
            result.save(path)
    assert Path("kept.csv").read_text() == "mine"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_its_mode_and_its_link(result, mode):
    Path("r.json").touch()
    Path("r.json").chmod(mode)
    Path("link.json").symlink_to("r.json")
    result.save("link.json")
    assert Path("link.json").is_symlink() and Path("r.json").stat().st_mode & 0o777 == mode
    assert er.load_result("r.json").ceiling.tolist() == [0.5]


def ceiling_into(stdout):
    line = [sys.executable, "-m", "elbowroom", "ceiling", "d.csv", "--budget", "1", "--save", "r.json"]
    done = subprocess.run(line, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    assert er.load_result("r.json").ceiling.tolist() == [0.5]
    return done


def test_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = ceiling_into(pipe)
    assert done.returncode == 0 and "Error" not in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_is_named():
    with Path("/dev/full").open("w") as full:
        done = ceiling_into(full)
    assert done.returncode == 2 and done.stderr.endswith("No space left on device.\n")
