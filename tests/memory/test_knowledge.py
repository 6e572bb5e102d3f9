import csv
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from openpyxl import Workbook

from snowland_agent_base.core.errors import FormatVersionError, InputError
from snowland_agent_base.core.text import estimate_tokens
from snowland_agent_base.memory import EmbeddingChangedError, KnowledgeBase, KnowledgeStore

from .support import HashedWords, in_another_process

POLICY = (
    "# Policy\n\n## Returns\nGoods may be returned within 30 days.\n\n## Delivery\nParcels take 3 days.\n"
)


@pytest.fixture(params=["words", "vectors on disk"])
def kb(request, tmp_path):
    with closing(KnowledgeBase(*[HashedWords(), tmp_path / "kb"] * (request.param != "words"))) as kb:
        yield kb


def test_only_the_same_question_is_answered(kb):
    key = kb.add_faq("如何开通自动续费？", "在设置里开通。")
    kb.add_faq("Where is order 1001?", "Shipped.")
    kb.add_faq("Is 1.5 kg allowed?", "Yes.")
    expected = {"id": key, "question": "如何开通自动续费？", "answer": "在设置里开通。", "source": "FAQ"}
    assert kb.answer(" 如何 开通自动续费") == expected
    assert kb.answer("WHERE  is order １００１ ?!")["answer"] == "Shipped."
    for other in ("如何关闭自动续费？", "Where is order 1002?", "Is 15 kg allowed?", "", "?", "\ud800"):
        assert kb.answer(other) is None
    assert kb.search("where is order 1001")[0]["score"] == 1 > kb.search("order 1001")[0]["score"]


def test_documents_of_every_kind_are_found_replaced_and_deleted(kb):
    ids = kb.add_documents(
        [
            "Gift cards never expire.",
            {"id": "points", "content": "积分可以在会员商城兑换", "metadata": {"team": "crm"}},
            Document(POLICY, metadata={"source": "policy.md"}),
            {"question": "Do you ship abroad?", "answer": "No."},
        ]
    )
    assert isinstance(kb, KnowledgeStore)
    assert kb.stats() == {"faqs": 1, "documents": 3, "passages": 5}
    hit = json.loads(json.dumps(kb.search("can I return goods?")))[0]
    assert (hit["id"], hit["source"]) == (ids[2], "policy.md")
    assert hit["text"] == "Policy > Returns\nGoods may be returned within 30 days."
    assert kb.search("积分怎么兑换")[0]["metadata"] == {"team": "crm"}
    assert kb.search("zebra") == []

    kb.add_documents({"id": "points", "text": "积分已停用"})
    kb.add_faq("do you ship abroad", "Yes.")
    assert [hit["text"] for hit in kb.search("积分")] == ["积分已停用"]
    assert kb.answer("Do you ship abroad?")["answer"] == "Yes."
    assert [kb.delete(ids[2]), kb.delete(ids[3]), kb.delete(ids[3])] == [True, True, False]
    assert (kb.search("parcels"), kb.answer("Do you ship abroad?")) == ([], None)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(
        st.sampled_from(["word ", "Go on. ", "退货。", "x" * 300, "长" * 300, "\n", "\n\n"]), max_size=60
    )
)
def test_cutting_keeps_every_character_within_the_size(parts):
    from snowland_agent_base.memory.knowledge.items import item_from

    text = "start " + "".join(parts)
    passages = item_from(text).passages()
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert max(map(estimate_tokens, passages)) <= 300


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.csv", "question,answer\n能退吗？,可以\n", "utf-8"),
        ("a.CSV", "常见问题表\r\n\r\n问题;答案\r\n能退吗？;可以\r\n", "gbk"),
        ("a.tsv", "A\tQ\n可以\t能退吗？\n", "utf-16"),
        ("a.jsonl", '{"question": ["退吗", "能退吗？"], "answer": "可以"}\n', "utf-8-sig"),
        ("a.yaml", "- question: 能退吗？\n  answer: 可以\n", "utf-8"),
        ("a.yaml", "version: 2\nfaqs:\n  - questions: [退吗, 能退吗]\n    answer: 可以\n", "utf-8"),
        ("a.yml", "能退吗？: 可以\n", "utf-8"),
    ],
)
def test_faq_files(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    kb = KnowledgeBase()
    kb.load(tmp_path / name)
    assert (kb.answer("能退吗")["answer"], kb.answer("能退吗")["source"]) == ("可以", name)
    assert kb.answer("version") is None


@pytest.mark.parametrize("form", [",", ";", "\t", "xlsx"])
def test_each_row_of_another_table_is_a_document(tmp_path, form):
    rows = [["Prices"], [], ["title", "价格", "grade"], ["Lamp, tall", "12.50", "A"], ["台灯", "8", ""]]
    file = tmp_path / ("prices.xlsx" if form == "xlsx" else "prices.csv")
    if form == "xlsx":
        book = Workbook()
        for row in rows:
            book.active.append(row)
        book.save(file)
    else:
        with file.open("w", encoding="gbk", newline="") as stream:
            csv.writer(stream, delimiter=form).writerows(rows)
    kb = KnowledgeBase()
    assert len(kb.load(file)) == 2
    assert [hit["text"] for hit in kb.search("lamps")] == ["title: Lamp, tall\n价格: 12.50\ngrade: A"]
    assert kb.search("台灯多少钱")[0]["text"] == "title: 台灯\n价格: 8"


def test_reloading_a_folder_follows_its_edits_and_embeds_only_those(tmp_path):
    folder, embedding = tmp_path / "docs", HashedWords()
    (folder / "sub").mkdir(parents=True)
    (folder / "sub" / "policy.md").write_text(POLICY)
    (folder / "gifts.txt").write_text("Gift cards never expire.")
    (folder / "logo.png").write_bytes(b"\x89PNG")
    (folder / "~$faq.xlsx").write_bytes(b"lock")
    (tmp_path / "private.txt").write_text("The safe opens with 1234.")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    book = Workbook()
    book.active.append(["Question", "Answer"])
    book.active.append(["How many days?", 30])
    book.save(folder / "faq.xlsx")
    kb = KnowledgeBase(embedding)
    kb.add_faq("Added in code?", "Yes.")
    assert kb.load(folder) == kb.load(folder)
    assert kb.answer("How many days?")["answer"] == "30"
    assert kb.search("parcels")[0]["source"] == "sub/policy.md"
    assert kb.search("safe") == []

    embedding.embedded.clear()
    (folder / "gifts.txt").write_text("Gift cards last a year.")
    (folder / "faq.xlsx").unlink()
    kb.load(folder)
    assert embedding.embedded == ["Gift cards last a year."]
    assert kb.stats() == {"faqs": 1, "documents": 2, "passages": 4}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "question,answer\nOne?,1\nTwo?,\n", "a.csv, line 3: The answer is empty"),
        ("a.csv", "question,answer\nOne?,1\none,2\n", "line 3: .* another answer"),
        ("a.csv", "sku,price\n1,2\n", "header"),
        ("a.csv", "Asked,Answer,Team\nOne?,1,crm\n", "'question' and 'answer'.*found 'Asked', 'Answer'"),
        ("a.csv", "question,answer\n", "empty"),
        ("a.yaml", "- question: One?\n  answer: 1\n- just text\n", "a.yaml, line 3"),
        ("a.md", " \n", "empty"),
        ("a.pdf", "%PDF", "damaged"),
        ("a.doc", "old Word", "LangChain loader"),
        ("missing.md", None, "missing.md"),
    ],
)
def test_a_bad_file_is_named_and_loads_nothing(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_text(content)
    kb = KnowledgeBase()
    with pytest.raises(InputError, match=cause):
        kb.load(tmp_path / name)
    assert not any(kb.stats().values())


@pytest.mark.parametrize("bad", [3, "", {"title": "x"}, {"question": "Why?"}, {"text": "x", "metadata": 1}])
def test_a_bad_document_is_named_and_adds_nothing(bad):
    kb = KnowledgeBase()
    with pytest.raises(InputError, match="Document 2"):
        kb.add_documents(["fine", bad])
    assert not any(kb.stats().values())


def test_processes_share_a_folder(tmp_path):
    code = (
        "kb = KnowledgeBase(None, sys.argv[1])\nfor n in range(20): kb.add_faq(f'{sys.argv[2]}{n}?', 'yes')"
    )
    kb = KnowledgeBase(None, tmp_path)
    with ThreadPoolExecutor() as pool:
        ends = pool.map(lambda name: in_another_process(code, tmp_path, name), "ab")
        assert kb.search("zebra") == []
        assert [end.stderr for end in ends] == ["", ""]
    assert kb.stats()["faqs"] == 40
    assert kb.answer("b19")["id"] == kb.search("b19")[0]["id"]


def test_a_changed_model_is_detected_and_reindex_mends_it(tmp_path):
    KnowledgeBase(HashedWords("old"), tmp_path).add_faq("Can I bring my car?", "Yes.")
    kb = KnowledgeBase(HashedWords(), tmp_path)
    for use in (kb.search, kb.add_documents):
        with pytest.raises(EmbeddingChangedError, match="reindex"):
            use("automobile")
    assert kb.answer("can I bring my car")["answer"] == "Yes."
    assert kb.reindex() == 1
    assert "car" in kb.search("automobile")[0]["text"]


def test_a_newer_format_is_left_alone(tmp_path):
    file = tmp_path / "knowledge.sqlite3"
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(FormatVersionError):
        KnowledgeBase(None, tmp_path).add_faq("Why?", "Because.")
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("faq.txt", "问题\t答案\r\n怎么付款？\t刷卡, 或现金\r\n".encode("utf-16")),
        ("faq.json", '{"怎么付款？": "刷卡, 或现金", "Hours?": "9 to 5"}'.encode("utf-8-sig")),
        ("faq.json", '```json\n{"怎么付款？": "刷卡, 或现金"}\n```\n'.encode()),
    ],
)
def test_excels_unicode_text_and_json_pairs_are_faqs(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    knowledge = KnowledgeBase()
    knowledge.load(tmp_path / name)
    assert knowledge.answer("怎么付款")["answer"] == "刷卡, 或现金"


def test_two_files_that_answer_one_question_differently_are_refused(tmp_path):
    for product, answer in (("kettles", "One year."), ("lamps", "Two years.")):
        (tmp_path / f"{product}.csv").write_text(f"question,answer\nHow long is the warranty?,{answer}\n")
    knowledge = KnowledgeBase()
    with pytest.raises(InputError, match=r"lamps\.csv.*warranty.*kettles\.csv"):
        knowledge.load(tmp_path)
    assert knowledge.stats()["faqs"] == 0
