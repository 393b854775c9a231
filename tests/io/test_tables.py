"""Tables as people save them: the clean file's values, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from elbowroom import InputError, LinearModel, adversarial_distance, load_data

VALUES = [[1.5, -20.25], [2.125, 30.5], [0.75, 12.0], [4.5, 7.0]]
LABELS = ["cat", "dog", "cat", "None"]
CLEAN = "a,b,kind\n1.5,-20.25,cat\n2.125,30.5,dog\n0.75,12,cat\n4.5,7,None\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change):
    return "".join(change(i, line) + "\n" for i, line in enumerate(CLEAN.splitlines()))


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_data(tmp_path / name, **options)

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": each_line(
        lambda _, line: ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(","))
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": GERMAN.replace("\n", "\n;;\n"),
    "title": "Pets of 2024\n\n" + CLEAN,
    "padded title": "Pets, all of them;;\n;;\n" + GERMAN,
    "title with a comma": "Pets, 2024\n" + CLEAN,
    "comments": "# made by, a, script\n" + CLEAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "NumPy's header": "# " + CLEAN,
    "units": f"{HEADER}\ncm,kg,\n{BODY}",
    "footer": CLEAN + "\nSource: the vet\n",
    "trailing delimiter": each_line(lambda _, line: line + ","),
    "trailing delimiter in rows": each_line(lambda i, line: line + "," * bool(i)),
    "empty first column": each_line(lambda _, line: "," + line),
    "pandas index": each_line(lambda i, line: f"{i - 1 if i else ''},{line}"),
    "index saved twice": each_line(lambda i, line: f"{i},{i},{line}" if i else f",Unnamed: 0,{line}"),
    "R row names": each_line(lambda i, line: f'"{i}",{line}' if i else line),
    "id": each_line(lambda i, line: f"{f'p{7 * i}' if i else 'PatientID'},{line}"),
    "total": each_line(lambda i, line: f"{i or 'id'},{line}") + "Total,8.875,29.25,\n",
    "remarks": each_line(lambda i, line: f"{line},{('Remarks', 'checked', '', '', '')[i]}"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_variant_gives_the_clean_result(read, content):
    data = read(content)
    assert data.read().tolist() == VALUES
    assert data.labels.tolist() == LABELS
    assert data.feature_names == ("a", "b")


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("1.5,2\n3,4\n", {}, [[1.5, 2], [3, 4]]),
        ("1,2,3\n4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]]),
        ("1,5;2,5\n3,5;4,5\n", {}, [[1.5, 2.5], [3.5, 4.5]]),
        ("Run 7\n1.5,2,3\n3,4,5\n", {}, [[1.5, 2, 3], [3, 4, 5]]),
        ("1.5e0 2\n3 4\n", {}, [[1.5, 2], [3, 4]]),
        ("1.5,2.5\n", {}, [[1.5, 2.5]]),
        ("7\n8\n", {}, [[7], [8]]),
        ("x\n7.5\n8\n", {}, [[7.5], [8]]),
        ("x\n7,5\n8,25\n", {"decimal": ","}, [[7.5], [8.25]]),
        ("0,1\n0.5,1.0\n2.5,3.0\n", {}, [[0.5, 1], [2.5, 3]]),
        (",0,1\n0,5,6\n1,7,8\n", {}, [[5, 6], [7, 8]]),
        ("0,1,label\n5,6,0\n7,8,1\n", {}, [[5, 6], [7, 8]]),
        ("5,6,target\n7,8,clutter\n6,5,target\n", {}, [[5, 6], [7, 8], [6, 5]]),
        ("0,1,2\n5,6,7\n", {"header": 0}, [[0, 1, 2], [5, 6, 7]]),
        ("0,1,2\n5,6,7\n", {"header": 1}, [[5, 6, 7]]),
        ("a,b\ncm,kg\n1,2\n3,4\n", {"header": 1}, [[1, 2], [3, 4]]),
        ('a,b\n"1,234.5",2000\n"2,000",1\n', {}, [[1234.5, 2000], [2000, 1]]),
        ("a;b\n1.234,5;2.000\n2 000;1\n", {}, [[1234.5, 2000], [2000, 1]]),
        ("a;b\n1,234;2\n2,500;3\n", {"decimal": ","}, [[1.234, 2], [2.5, 3]]),
        ("a;b\n1.234;2\n2.500;3\n", {"decimal": ","}, [[1234, 2], [2500, 3]]),
        ("a;b\n" + "1;2\n" * 99 + "1,5;3\n", {}, [[1, 2]] * 99 + [[1.5, 3]]),
        ("a,b\nTRUE,2\nfalse,3\n", {}, [[1, 2], [0, 3]]),
        ("x,y\n1.5,2.5\n3,4\n", {}, [[1.5, 2.5], [3, 4]]),
        ("a,a\n1,2\n3,4\n", {}, [[1, 2], [3, 4]]),
        ("a:b\n1:2\n", {"delimiter": ":"}, [[1, 2]]),
    ],
)
@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
def test_no_row_is_lost_or_misread(read, content, options, values):
    assert read(content, **options).read().tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("30.5", "inf"), "'inf' in line 3, column 'b'"),
        (CLEAN.replace("1.5", "#DIV/0!"), "'#DIV/0!' in line 2, column 'a'"),
        ("Title\n\n" + CLEAN.replace("30.5", "3O.5"), "'3O.5' in line 5, column 'b'.*text"),
        (CLEAN.replace("dog", ""), "no label in line 3"),
        ("a,label\n1,0\n2,NA\n3,1\n", "no label in line 3"),
        ("a;b\n1,234;2\n2,500;3\n", "'1,234' in line 2.*decimal"),
        ("a;b\n1.234;2\n2.500;3\n", "'1.234' in line 2.*decimal"),
        ("a;b\n1.5;2\n2,5;3\n", "'2,5' in line 3.*decimal"),
        ("x\n7,5\n8,25\n", "decimal"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "header|delimiter"),
        ("0,1,2\n5,6,7\n", "header=1 if it is names, or header=0"),
        ("a,b\ncm,kg\n1,2\n3,4\n", "header=1 or header=2"),
        (CLEAN.replace("dog", "dog,9"), "Line 3 .* more fields"),
        ("a,b\n" + "1,2\n" * 99 + "1,2,3\n", "line 101"),
        (CLEAN.replace("dog", '"dog').replace("None", 'None"'), "quote"),
        (CLEAN + "3.5,", "no label in line 6"),
        (CLEAN + CLEAN, "line 6"),
        ("a,price\n1,$5\n2,$6\n", r"'\$5' in line 2, column 'price'.*drop"),
        ("a,sex,kind\n1,f,cat\n2,m,dog\n", "'sex' and 'kind' could be the label.*label"),
        (CLEAN.replace("cat", "g\xe2t").encode("cp1252"), "encoding"),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.encode("utf-16-le"), "encoding"),
        (HEADER, "no rows of numbers"),
        ("a,b\nx,y\n", "no column of numbers"),
        ("(1.5),(2.5)\n3,4\n5,6\n", "header=1 if it is names, or header=0"),
        ("", "is empty"),
    ],
)
def test_message_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "gap"),
    [
        (CLEAN.replace("30.5", ""), "line 3, column 'b'"),
        ("Title\n\n" + CLEAN.replace("30.5", "NaN"), "line 5, column 'b'"),
        ("a,b\nNA,NA\n1,2\n3,4\n", "line 2, column 'a'"),
        (",2\n1,2\n3,4\n5,6\n", "line 1, column '1'"),
        ("a 1\tb 1\tc 1\n1\t\t3\n4\t5\t6\n", "line 2, column 'b 1'"),
    ],
)
def test_empty_cell_that_the_model_cannot_take_is_named(read, content, gap):
    data = read(content)
    with pytest.raises(InputError, match=f"empty cell .* {gap}"):
        adversarial_distance(LinearModel(np.ones(data.n_features), 0), data)


def test_encoding_and_gzip(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").read().tolist() == VALUES
    assert read(gzip.compress(GERMAN.encode()), "t.csv.gz").read().tolist() == VALUES


def test_label_and_drop_by_name(read):
    data = read("id,a,b,note,won\n4,1,2,hi,True\n9,3,5,yo,False\n", label="Won", drop=["note", "a"])
    assert (data.read().tolist(), data.labels.tolist(), data.labels.dtype) == (
        [[2], [5]],
        [True, False],
        bool,
    )
    assert data.row_names == ("id 4", "id 9")
    said = " ".join(data.notes)
    assert all(part in said for part in ("2 rows of 1 feature", "'won'", "note, a", "index or id: id"))
    with pytest.raises(InputError, match=r"no such column\. It has: kind"):
        read(CLEAN, label="kinds")
    assert read("1,2,0\n3,4,1\n", label="3").labels.tolist() == [0, 1]


def test_whole_numbers_are_not_taken_for_pixels(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame({"a": np.uint8([0, 255]), "b": np.uint8([51, 102])}).to_parquet(tmp_path / "t.parquet")
    assert load_data(tmp_path / "t.parquet").read().tolist() == [[0, 51], [255, 102]]
    assert load_data(tmp_path / "t.parquet", scale=255).read().tolist() == [[0, 0.2], [1, 0.4]]


def test_unlike_units_are_seen_and_rescaling_can_be_undone(read):
    content = "age,income,fixed\n20,10000,0.1\n30,90000,0.1\n70,50000,0.1\n"
    assert read(content).unlike_units == "'income' spans 80,000 and 'age' spans 50"
    raw = read(content).read()
    standard, minmax = read(content, rescale="standard"), read(content, rescale="minmax")
    assert standard.read().std(axis=0) == pytest.approx([1, 1, 0])
    assert minmax.read().tolist() == [[0, 0, 0], [0.2, 1, 0], [1, 0.5, 0]]
    for data in (standard, minmax):
        assert data.read() * data.spread + data.offset == pytest.approx(raw)


def test_folder_of_tables_is_pooled(tmp_path):
    (tmp_path / "test.csv").write_text(f"{HEADER}\n9,9,cat\n")
    (tmp_path / "train.csv").write_text(CLEAN)
    assert load_data(tmp_path).read().tolist() == [*VALUES, [9, 9]]
    assert load_data(tmp_path, split="test").labels.tolist() == ["cat"]


def test_workbook(tmp_path):
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame(VALUES, columns=["a", "b"]).assign(kind=LABELS)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["pets"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Pets", startrow=3, startcol=1, index=False)
        book.sheets["Pets"]["A1"] = "Our pets"
        book.sheets["Pets"]["B5"] = "1,5"
    data = load_data(tmp_path / "t.xlsx")
    assert (data.read().tolist(), data.labels.tolist(), data.feature_names) == (VALUES, LABELS, ("a", "b"))
    with pd.ExcelWriter(tmp_path / "t.xlsx", mode="a") as book:
        frame[:2].to_excel(book, sheet_name="More")
    with pytest.raises(InputError, match=r"Pets, More.*key"):
        load_data(tmp_path / "t.xlsx")
    assert load_data(tmp_path / "t.xlsx", key="More").read().tolist() == VALUES[:2]


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(VALUES, columns=["a", "b"], index=[9, 4, 6, 1]).assign(kind=pd.Categorical(LABELS))
    frame.to_parquet(tmp_path / "t.parquet")
    data = load_data(tmp_path / "t.parquet")
    assert (data.read().tolist(), data.labels.tolist()) == (VALUES, LABELS)
    frame.assign(b=pd.array([1, None, 3, 4], "Int64")).to_parquet(tmp_path / "t.parquet")
    assert load_data(tmp_path / "t.parquet").columns[1].gap == "row 1 (counting from 0), column 'b'"


@pytest.mark.parametrize(
    "options",
    [
        {"header": -1},
        {"decimal": ";"},
        {"delimiter": ";;"},
        {"encoding": "klingon"},
        {"rescale": "z"},
        {"scale": 0},
        {"key": "x"},
        {"split": "test"},
        {"resize": "big"},
    ],
)
def test_bad_option_is_named(read, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read(CLEAN, **options)
