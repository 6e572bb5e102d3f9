"""Documents, sheets and exports as teams have them."""

import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from snowland_agent_base import KnowledgeBase, SkillRegistry, skill
from snowland_agent_base.core.errors import InputError
from snowland_agent_base.core.files import load_yaml, read_records
from snowland_agent_base.core.files.formats import shown
from snowland_agent_base.perception.examples import read_examples


def loaded(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    base = KnowledgeBase()
    base.load(path)
    return base


def workbook(path, rows, merges=(), formats=None):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for merge in merges:
        book.active.merge_cells(merge)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    book.save(path)
    return path


def labelled(path):
    return ["; ".join(f"{k}={v}" if k else v for k, v in cells if v) for _, cells in read_records(path)]


def pdf(text):
    stream = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R "
        "/Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n"


def word(path, rows):
    def paragraph(text):
        return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"

    table = "".join(
        f"<w:tr>{''.join(f'<w:tc>{paragraph(cell)}</w:tc>' for cell in row)}</w:tr>" for row in rows
    )
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<w:body>{paragraph('保修期是两年。')}<w:tbl>{table}</w:tbl></w:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{namespace}">{body}</w:document>')


PRICES = [["City", "Fee", "Days"], *([f"Town{n} by the sea", f"{n}.50 pounds", "three"] for n in range(40))]


def test_pdf_word_and_html_are_searched(tmp_path, caplog):
    (tmp_path / "returns.pdf").write_text(pdf("Kettles may be returned within 30 days."))
    (tmp_path / "scan.pdf").write_text(pdf(""))
    word(tmp_path / "fees.docx", PRICES)
    page = "<html><script>var secret</script><h1>发票</h1><p>电子发票可以在订单页面申请。</p></html>"
    (tmp_path / "help.html").write_bytes(page.encode("gbk"))
    base = loaded(tmp_path)
    assert base.search("return a kettle")[0]["text"] == "Kettles may be returned within 30 days."
    assert base.search("保修多久")[0]["source"] == "fees.docx"
    assert base.search("Town39")[0]["text"].startswith("| City | Fee | Days |")
    assert base.search("怎麼申請發票")[0]["text"] == "发票\n电子发票可以在订单页面申请。"
    assert base.search("secret") == []
    assert "scan.pdf holds no text" in caplog.text


def test_a_document_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"a\.docx is damaged"):
        loaded(tmp_path / "a.docx", "not a zip")
    monkeypatch.setitem(sys.modules, "markitdown", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[documents\]\""):
        loaded(tmp_path / "a.html", "<p>Hello</p>")


def test_each_passage_of_a_long_table_has_its_header_and_front_matter_is_left_out(tmp_path):
    lines = [f"| {' | '.join(row)} |" for row in [PRICES[0], ["---"] * 3, *PRICES[1:]]]
    base = loaded(tmp_path / "a.md", "---\nlayout: sidebar\n---\n# Fees\nAs of May.\n\n" + "\n".join(lines))
    for number in range(40):
        assert base.search(f"Town{number}")[0]["text"].startswith("Fees\n| City | Fee | Days |\n| --- |")
    assert base.search("sidebar") == []


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.15, "0%", "15%"),
        (0.075, "0.0%", "7.5%"),
        (123, "000000", "000123"),
        (39.9, '"¥"#,##0.00', "¥39.90"),
        (39.9, "[$¥-804]#,##0.00", "¥39.90"),
        (1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,234.50"),
        (-5, "0.00;[Red]0.00", "-5.00"),
        (2.5, '0" kg"', "3 kg"),
        (7, 'General"天"', "7天"),
        (13800138000, "000-0000-0000", "138-0013-8000"),
        (1500, "0.00E+00", "1500"),
        (0.5, "#.##", "0.5"),
    ],
)
def test_a_number_reads_as_shown(tmp_path, value, number_format, text):
    path = workbook(
        tmp_path / "a.xlsx", [["question", "answer"], ["How much?", value]], (), {"B2": number_format}
    )
    assert loaded(path).answer("How much?")["answer"] == text


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?,.%;"\\[]$_*E/@a ', max_size=10))
def test_any_format_shows_a_number(value, number_format):
    assert any(map(str.isdigit, shown(value, number_format)))


def test_merged_cells_two_header_rows_units_and_totals(tmp_path):
    rows = [
        ["Price list"],
        ["单位：元"],
        ["Product", "Price", None, "Colour"],
        [None, "Retail", "Trade", None],
        ["Lamp", 12, 10, "red"],
        ["Mug", "free", None, "blue"],
        ["Total", 12, 10],
    ]
    expected = [
        "Product=Lamp; Price Retail=12; Price Trade=10; Colour=red; 单位：元",
        "Product=Mug; Price Retail=free; Price Trade=free; Colour=blue; 单位：元",
        "Total; Price Retail=12; Price Trade=10; 单位：元",
    ]
    assert (
        labelled(workbook(tmp_path / "a.xlsx", rows, ["A1:D1", "A3:A4", "B3:C3", "D3:D4", "B6:C6"]))
        == expected
    )
    rows[5][2] = "free"
    (tmp_path / "a.csv").write_text("\n".join(",".join(str(c or "") for c in row) for row in rows), "utf-8")
    assert labelled(tmp_path / "a.csv") == expected


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("Item,Weight,Price\n,kg,yuan\nLamp,2,12\nMug,1,3", "Item=Lamp; Weight kg=2; Price yuan=12"),
        ("品名,重量,价格\n单位,千克,元\n台灯,2,12\n杯子,1,3", "品名=台灯; 重量 千克=2; 价格 元=12"),
        (
            ",2025,,2026,\nItem,Old,New,Old,New\nLamp,1,2,3,4",
            "Item=Lamp; 2025 Old=1; 2025 New=2; 2026 Old=3; 2026 New=4",
        ),
        ("```csv\nItem,Fee,Days\nLamp,1,2\n```\n", "Item=Lamp; Fee=1; Days=2"),
        ("Item,2025,2026\nLamp,12,14", "Item=Lamp; 2025=12; 2026=14"),
        ("Item,Fee,Days\nMembers,,\nLamp,1,2\nGuests,,\nLamp,3,4", "Members; Item=Lamp; Fee=1; Days=2"),
        ("Item,Fee,Days\nLamp,free,none\nMug,1,2\nPan,3,4", "Item=Lamp; Fee=free; Days=none"),
    ],
)
def test_values_keep_their_labels(tmp_path, content, first):
    (tmp_path / "a.csv").write_text(content, "utf-8")
    assert labelled(tmp_path / "a.csv")[0] == first


@pytest.mark.parametrize(
    "content", ["Lamp,12.50,red\nMug,3,blue", "K-1,Lamp,red\nK-2,Mug,blue", "Why?,So,sales\nHow?,Thus,tax"]
)
def test_a_table_with_no_header_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="line 1: the table has no header row"):
        loaded(tmp_path / "a.csv", content)


def test_similar_questions_and_several_questions_in_a_cell(tmp_path):
    base = loaded(
        tmp_path / "a.csv", "问题,答案,相似问法,相似问法2\n怎么开发票,在订单页,发票在哪开|能开票吗,要发票"
    )
    assert {base.answer(each)["answer"] for each in ("发票在哪开", "能开票吗", "要发票")} == {"在订单页"}
    header = [
        "分段标题（选填）",
        "分段内容（必填，问题答案，最长不超过4096个字符）",
        "问题（选填，单元格内一行一个）",
    ]
    rows = [header, ["运费", "满99包邮", "运费多少\n包邮吗"], ["简介", "我们卖茶", None]]
    base = loaded(workbook(tmp_path / "a.xlsx", rows))
    assert base.answer("运费多少")["answer"] == base.answer("包邮吗")["answer"] == "满99包邮"
    assert base.stats()["documents"] == 1


def test_an_export_of_qna_maker(tmp_path, caplog):
    rows = [
        "Question\tAnswer\tSource\tMetadata\tSuggestedQuestions\tIsContextOnly\tPrompts\tQnaId",
        "Hours?\tNine to five.\\n\\nClosed on Sunday.\tEditorial\t\t[]\tFalse\t[]\t1",
        'Menu\t\tEditorial\t\t[]\tFalse\t[{"qnaId":1}]\t2',
        "More\tWe also deliver.\tEditorial\t\t[]\tTrue\t[]\t3",
    ]
    base = loaded(tmp_path / "a.tsv", "\n".join(rows))
    assert base.answer("Hours")["answer"] == "Nine to five.\n\nClosed on Sunday."
    assert base.answer("More") is None
    assert base.search("deliver")
    assert "line 3 was not loaded" in caplog.text
    assert loaded(tmp_path / "a.csv", "q,a\nWhere?,In C:\\new").answer("Where")["answer"] == "In C:\\new"


def test_every_conflict_is_named(tmp_path):
    with pytest.raises(InputError, match=r"line 4: .*'One'.*line 2\.\n.*line 5: .*'Two'.*line 3"):
        loaded(tmp_path / "a.csv", "question,answer\nOne,1\nTwo,2\nOne,3\nTwo,4")


def test_rasas_folder(tmp_path):
    (tmp_path / "nlu").mkdir()
    (tmp_path / "nlu" / "a.yml").write_text(
        "nlu:\n- intent: faq/hours\n  examples: |\n    - when do you open"
    )
    (tmp_path / "nlu" / "b.yml").write_text("nlu:\n- intent: out_of_scope/other\n  examples: |\n    - sing")
    (tmp_path / "stories.yml").write_text("version: '3.1'\nstories:\n- story: a\n  steps:\n  - intent: hi")
    for folder in (tmp_path, tmp_path / "nlu"):
        assert read_examples(folder) == [("when do you open", "faq/hours"), ("sing", "unknown")]


@pytest.mark.parametrize("text", ["a:\n\t- b", "a:\n  b: 1\n\tc: 2", "a: |\n  x\n\ty"])
def test_a_tab_in_yaml_is_named(text):
    with pytest.raises(InputError, match="indented with a tab"):
        load_yaml(text, "f")


def test_a_word_for_any_paper_activates_no_office_skill():
    registry = SkillRegistry()
    registry.register(skill("docx", "Document creation and editing. Use for Word documents (.docx files)."))
    registry.register(skill("pdf", "Extract text and tables from PDF files, merge documents and fill forms."))
    for message in ("Send me the document for my booking", "Email me the file", "Book a table for two"):
        assert registry.match(message) == []
    assert [each.name for each in registry.match("Create a Word document")] == ["docx"]
    assert [each.name for each in registry.match("Merge these documents")] == ["pdf"]


@pytest.mark.parametrize("form", ["%s", '{"intents": %s}', "```json\n%s\n```\n"])
def test_an_intent_that_is_named_twice_in_json_keeps_all_its_examples(tmp_path, form):
    path = tmp_path / "intents.json"
    path.write_text(form % '{"refund": ["Money back"], "track": ["Where is it"], "refund": ["Refund me"]}')
    assert read_examples(path) == [
        ("Money back", "refund"),
        ("Where is it", "track"),
        ("Refund me", "refund"),
    ]
