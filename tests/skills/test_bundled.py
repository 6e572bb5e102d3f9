"""The skills that the repository ships."""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from snowland_agent_base.skills import SkillRegistry
from snowland_agent_base.skills.lint import lint

from .support import names

ROOT = Path(__file__).parents[2]


def run(script, *arguments):
    return subprocess.run(
        [sys.executable, ROOT / "skills" / script, *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize(("folder", "count"), [("skills", 4), ("examples/skills", 2)])
def test_they_pass_strict_lint(folder, count):
    assert lint(ROOT / folder) == (count, [])


def test_each_answers_to_its_own_requests():
    registry = SkillRegistry()
    registry.load_directory(ROOT / "skills")
    for text, wanted in {
        "Extract the tables from this PDF": ["pdf-processing"],
        "I'd like my money back": ["refund-handling"],
        "我要退款谢谢": ["after-sales-zh"],
        "Get me your manager": ["human-handoff"],
        "Hi, how are you today?": [],
        "你好，请问在吗": [],
    }.items():
        assert names(registry.match(text)) == wanted, text


def test_partial_refunds_add_up_to_what_was_paid():
    order = ["refund-handling/scripts/partial_refund.py", *["--item", "10"] * 3, "--discount", "10"]
    refunds = [json.loads(run(*order, "--return", unit).stdout)["refund"] for unit in "123"]
    assert refunds == ["6.67", "6.67", "6.66"] and sum(map(Decimal, refunds)) == 20
    assert "at most once" in run(*order, "--return", "1", "--return", "1").stderr
    assert "not an amount" in run(*order, "--item", "1,250", "--return", "1").stderr


def pdf_with_a_table():
    cells = {(0, 1): "Item", (1, 1): "Price", (0, 0): "=Tea", (1, 0): "-4.50"}
    drawing = " ".join(
        f"{50 + x * 90} {50 + y * 20} 90 20 re S BT /F 10 Tf {55 + x * 90} {56 + y * 20} Td ({text}) Tj ET"
        for (x, y), text in cells.items()
    )
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n"


def test_text_and_tables_come_out_of_a_pdf(tmp_path):
    script, pdf = "pdf-processing/scripts/extract.py", tmp_path / "bill.pdf"
    pdf.write_text(pdf_with_a_table())
    assert run(script, pdf).stdout == "# Page 1 of 1\nItem Price\n=Tea -4.50\n"
    assert run(script, pdf, "--tables").stdout == "# Page 1 of 1\nItem,Price\n'=Tea,-4.50\n\n"
    assert "cannot be opened" in run(script, __file__).stderr
