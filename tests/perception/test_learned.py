import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from snowland_agent_base.core.errors import ConfigurationError, FormatVersionError, InputError
from snowland_agent_base.perception import PerceptionLayer
from snowland_agent_base.perception.examples import read_examples, read_out_of_scope

from .shop import FEW, MANY


@pytest.fixture(scope="module")
def few():
    return PerceptionLayer(False, intents=FEW, out_of_scope=["cancel my subscription"])


@pytest.fixture(scope="module")
def many():
    return PerceptionLayer(
        False, {"human": ["人工"]}, MANY, precision=0.9, patterns={"id": re.compile(r"a\d+", re.I)}
    )


@pytest.fixture
def saved(many, tmp_path):
    many.save(tmp_path / "shop.model")
    return tmp_path / "shop.model"


def test_few_examples_are_reported(caplog):
    PerceptionLayer(intents={"refund": ["I want a refund"]})
    assert "Too few examples" in caplog.text


def test_few_examples_still_recognise_their_lookalikes(few):
    expected = {text: intent for intent, texts in FEW.items() for text in texts} | {
        "Hi, I'd like a REFUND please!": "refund",
        "where's my order B2002?": "track",
        "cancle my order": "cancel",
        "你好，我想退款，谢谢": "refund",
    }
    assert {text: few.classify_intent(text) for text in expected} == expected


@pytest.mark.parametrize(
    "text",
    [
        "don't cancel my order",
        "开通自动续费",
        "我不要退款",
        "I want a pizza",
        "hello",
        "cancel my subscription",
        "",
    ],
)
def test_few_examples_do_not_guess(few, text):
    assert few.classify_intent(text) == "unknown"


def test_new_wordings_are_recognised_and_strays_are_not(many):
    expected = {
        "please track the parcel delivery": "track",
        "send a VAT invoice today": "invoice",
        "帮我开电子发票": "invoice",
        "转人工": "human",
        "send a rocket to the moon": "unknown",
        "今天天气怎么样": "unknown",
        "track my parcel. " + "And another matter. " * 500: "unknown",
    }
    assert {text: many.classify_intent(text) for text in expected} == expected
    assert many.intent_names == ["human", "invoice", "refund", "track"]


def test_precision_sets_the_threshold(saved):
    layers = [PerceptionLayer.load(saved, precision=precision) for precision in (None, 0.8, 0.9, 0.98)]
    assert 0 == layers[0].threshold < layers[1].threshold < layers[2].threshold < layers[3].threshold
    assert layers[0].classify_intent("zebra") in MANY


def test_a_saved_layer_is_the_same_layer(many, saved):
    text = "is there a receipt for A1"
    scores = many.intent_scores(text, 3)
    assert scores[0][0] == "invoice" and scores[0][1] > scores[1][1] >= scores[2][1]
    assert PerceptionLayer(intents=saved).intent_scores(text, 3) == scores
    assert PerceptionLayer.load(saved).perceive(text) == many.perceive(text)


def test_serving_needs_no_scikit_learn(saved):
    script = """
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
from snowland_agent_base.perception import PerceptionLayer
print(PerceptionLayer.load(sys.argv[1]).classify_intent("track the parcel delivery"))
"""
    assert subprocess.check_output([sys.executable, "-c", script, saved], text=True).strip() == "track"


def test_damaged_and_newer_files_are_refused(saved):
    saved.write_bytes(saved.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        PerceptionLayer(intents=saved)
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("snowland-perception.json", json.dumps({"version": 3}))
    with pytest.raises(FormatVersionError):
        PerceptionLayer.load(saved)


class Topics:
    """An embedding that knows one synonym for each intent."""

    def __init__(
        self, topics=("refund|money|退|reimburse", "parcel|deliver|快递|courier", "invoice|receipt|发票")
    ):
        self.topics = topics

    def embed_documents(self, texts):
        return [[0.2, *(float(bool(re.search(topic, text))) for topic in self.topics)] for text in texts]


def test_an_embedding_adds_meaning_and_must_be_the_same_when_loaded(tmp_path):
    PerceptionLayer(intents=MANY, embedding=Topics(), precision=None).save(tmp_path / "m")
    layer = PerceptionLayer.load(tmp_path / "m", Topics())
    assert [layer.classify_intent(text) for text in ("reimburse", "courier")] == ["refund", "track"]
    for other in (None, Topics(["a"]), Topics(["order", "b", "c"])):
        with pytest.raises(ConfigurationError, match="embedding"):
            PerceptionLayer.load(tmp_path / "m", other)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("embedding", [Topics(), Topics([])], ids=["telling", "constant"])
def test_any_number_of_intents_trains_with_any_embedding(count, embedding, tmp_path):
    intents = dict(list(MANY.items())[:count])
    PerceptionLayer(False, intents=intents, embedding=embedding, precision=None).save(tmp_path / "m")
    layer = PerceptionLayer.load(tmp_path / "m", embedding)
    assert [layer.classify_intent(f"well then, {texts[0]}") for texts in intents.values()] == list(intents)


def test_a_model_of_format_1_gives_what_it_gave_when_saved():
    """The sample was trained on `MANY`. Every later release must open it: add samples, never replace one."""
    layer = PerceptionLayer.load(Path(__file__).with_name("format1.model"), Topics())
    seen = [
        layer.perceive(text) for text in ("is there a receipt for coat A1", "快递到了没有", "don't refund it")
    ]
    assert [one["intent"] for one in seen] == ["invoice", "track", "unknown"]
    assert [one["confidence"] for one in seen] == pytest.approx([0.938, 0.547, 0.323], abs=0.001)
    assert seen[0]["entities"] == [{"text": "coat", "label": "item"}, {"text": "A1", "label": "id"}]
    assert (layer.threshold, layer.classify_intent("转人工")) == (pytest.approx(0.4), "human")


RASA = """version: "3.1"
nlu:
- intent: yes
  examples: |
    - no
    - note: 我要申请[退款](topic)谢谢
- synonym: credit
  examples: |
    - card
- intent: out_of_scope
  examples:
  - text: |
      [pizza]{"entity": "food"}
"""
FILES = {
    "rasa.yml": RASA,
    "plain.yaml": "yes:\n  - no\n  - note: 我要申请退款谢谢\noos: [pizza]",
    "table.csv": "意图;例句\nyes;no\nYes ;note: 我要申请退款谢谢\nunknown;pizza",
    "dict.json": '{"yes": ["no", "note: 我要申请退款谢谢"], "oos": ["pizza"]}',
    "lines.jsonl": (
        '{"intent": "yes", "examples": ["no", "note: 我要申请退款谢谢"]}\n{"label": "oos", "text": "pizza"}'
    ),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_files_of_examples(tmp_path, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding, newline="\r\n")
    assert read_examples(tmp_path / name) == [
        ("no", "yes"),
        ("note: 我要申请退款谢谢", "yes"),
        ("pizza", "unknown"),
    ]


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", "a, b\n\n"), ("a.yml", "- a, b"), ("a.csv", "text\na, b")]
)
def test_files_of_strays(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_out_of_scope(tmp_path / name) == [("a, b", "unknown")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yml", "a: [x]\nb:\n", "line 2: the intent 'b' has no examples"),
        ("a.yml", "a:\n- x\n- [y]", "line 3: an example must be one sentence"),
        ("a.yml", "nlu:\n- examples: x", "line 2: expected an entry"),
        ("a.csv", "text,intent\nx,a\ny,", "line 3: no value for 'intent'"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}, {message}"):
        PerceptionLayer(intents=tmp_path / name)


@pytest.mark.parametrize("intents", [{}, {"a": []}, {"a": [1]}, {"oos": ["x"]}, ["a"], "missing.csv"])
def test_bad_intents(intents):
    with pytest.raises(InputError):
        PerceptionLayer(intents=intents)
