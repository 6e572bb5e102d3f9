import codecs
import csv
import io
import json
import os

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base.core.errors import InputError
from snowland_agent_base.core.files import decode, load_yaml, read_table, read_text

COLUMNS = {"question": ["问题"], "answer": ["答案"]}
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def table(content, name="faq.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(folder / name, COLUMNS, **options)

    return table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, end):
    assert decode(f"问题,答案{end}退款,可以{end}".encode(encoding), "f") == "问题,答案\n退款,可以\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("問題,答案\n運費怎麼算,滿百免運\n", "big5"),
        ("請問訂單什麼時候發貨", "gbk"),
        ("退款", "gbk"),
        ("Refunds — 退款·退货", "gbk"),
        ("Refunds take 3–5 days — sometimes more.", "gbk"),
        ("question,answer\nHow do I return it?,客服\n", "gbk"),
        ("name: track\nkeywords: [北京, where is]\nanswer: It is on its way.\n", "gbk"),
        ("question,answer\nHow much is it?,It’s £5 – “fine”\n", "cp1252"),
        ("Größe für Müller", "cp1252"),
        ("question\tanswer\n;\taaa退", "utf-8"),
        ("order款A1001,€a", "utf-8"),
        ("question,answer\nHow much is shipping?,5€\n", "utf-8"),
        ("Our old pages said charset=big5, at the café.", "utf-8"),
    ],
)
def test_short_files_are_not_garbled(text, encoding):
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize("data", [bytes(range(256)), bytes(64), b"some text\x00and more text"])
def test_binary_is_refused(data):
    with pytest.raises(InputError, match="binary"):
        decode(data, "f")


def test_only_regular_files_of_bounded_size(tmp_path):
    (tmp_path / "big").write_text("x" * 11)
    cases = {"big": "limit is 10", "none": "no file", ".": "folder"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        cases["pipe"] = "pipe"
    for name, message in cases.items():
        with pytest.raises(InputError, match=message):
            read_text(tmp_path / name, max_bytes=10)


def test_yaml_scalars_stay_text_and_collections_know_their_lines():
    found = load_yaml("a: no\nb: &b\n  v: 1.10\nc:\n  - 007\n  - {<<: *b, w: ~}\n", "f", first_line=2)
    assert found == {"a": "no", "b": {"v": "1.10"}, "c": ["007", {"v": "1.10", "w": "~"}]}
    assert (found.line, found.lines["c"], found["c"].lines) == (2, 5, [6, 7])
    assert load_yaml("# nothing\n", "f") is None


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: duplicate key 'a', first used on line 1"),
        ("a:\n\t- b", "line 2.*tabs"),
        pytest.param(BOMB, "aliases expand", id="bomb"),
        pytest.param("[" * 100_000, "levels deep|nesting depth", id="deep"),
        pytest.param("[" * 65 + "]" * 65, "64 levels deep", id="just-too-deep"),
        ("a: &a [*a]", "names no earlier value"),
        ("a: !!python/object:os.system x", "tag"),
        ("a: 1\n---\nb: 2", "line 3: a second YAML document"),
        ("a: 1\nb: \x01", "line 2.*control"),
    ],
)
def test_bad_yaml(text, message):
    with pytest.raises(InputError, match=message):
        load_yaml(text, "f")


@seeded
@given(
    st.recursive(
        st.text(min_size=1), lambda v: st.lists(v) | st.dictionaries(st.text("abc"), v), max_leaves=8
    )
)
def test_yaml_round_trip(value):
    assert load_yaml(yaml.safe_dump(value), "f") == value


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('question,answer\n"Why, then?",So\n', 2),
        ("sep=;\nQuestion;Answer\nWhy, then?;So\n;\n", 3),
        ("Our FAQ, 2026\n\n ANSWER \tid\t Question (required)\n\nSo\t1\tWhy, then?\n", 5),
        ("问题|答案\nWhy, then?|So".encode("gbk"), 2),
        ('question, answer\n"Why, then?" , So\nquestion, answer', 2),
        (codecs.BOM_UTF8 + b'\r\n{"Question": "Why, then?", "answer": "So"}\r\n', 2),
        ('[\n\n {"问题": "Why, then?", "答案": "So", "id": 1}\n]', 3),
        ('{"faq": [{"question": "Why, then?", "answer": "So"}]}', 1),
    ],
)
def test_tables_as_people_save_them(table, content, line):
    [row] = table(content)
    assert (row, row.line) == ({"question": "Why, then?", "answer": "So"}, line)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2", r"line 1: expected a header row with the columns 'question' \(or 问题\)"),
        ("question,answer\na,b\nc,\n", "line 3: no value for 'answer'"),
        ("question,answer\nWhy, then?,So", "line 2: 3 cells under 2 headers"),
        ('question,answer\n"a,b\nc,d\n', "line 2: a quote is opened"),
        ("question,answer,Answer\na,b,c", "two columns"),
        ('{"question": "a", "answer": "b"}\n{"question": "a", \n{"question": "a"}', "line 2: not valid JSON"),
        pytest.param('{"question": ' + "[" * 100_000, "too deep", id="deep"),
        (b"PK\x03\x04broken", "not a readable xlsx"),
    ],
)
def test_bad_tables(table, content, message):
    with pytest.raises(InputError, match=f"faq.csv.*{message}"):
        table(content)


def test_optional_columns_are_empty(table):
    assert table("question\nWhy, then?\n", required=["question"]) == [
        {"question": "Why, then?", "answer": ""}
    ]


def test_workbook_with_a_cover_a_title_numbers_and_merged_cells(table):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet("FAQ")
    for cells in (["Title"], [], ["问题", "答案"], [1001, 0.1 + 0.2], ["Again?"]):
        sheet.append(cells)
    sheet.merge_cells("B4:B5")
    book.save(saved)
    rows = table(saved.getvalue(), "faq.xlsx")
    assert rows == [{"question": "1001", "answer": "0.3"}, {"question": "Again?", "answer": "0.3"}]
    assert rows[1].where.endswith("faq.xlsx, sheet FAQ, line 5")


cells = st.text('ab退,;\t|"\n ', min_size=1).map(str.strip).filter(bool)


@seeded
@given(
    st.lists(st.fixed_dictionaries({"question": cells, "answer": cells}), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_table_round_trip(table, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([list(COLUMNS), *(map(row.get, COLUMNS) for row in rows)])
    assert table(text.getvalue()) == rows == table(json.dumps(rows, indent=1), "faq.json")


@seeded
@given(st.sampled_from([b"", b"question,answer\n", b'{"question":', b"\xff\xfe"]), st.binary(max_size=40))
def test_any_bytes_are_read_or_refused_by_name(table, start, rest):
    try:
        assert all(row.keys() == COLUMNS.keys() for row in table(start + rest))
    except InputError as error:
        assert "faq.csv" in str(error)
