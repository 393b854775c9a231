import pytest

import elbowroom as er
from elbowroom._files import atomic_write, reserving


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("missing/a.json", "No such file")])
def test_unwritable_paths_are_named(tmp_path, name, cause):
    with pytest.raises(er.InputError, match=cause), reserving([tmp_path / name]):
        pass
