import json
import random
from pathlib import Path

import pytest

from snowland_agent_base import InputError
from snowland_agent_base.evaluation import load_cases

YAML = "- name: 退款\n  user: 我要退款，谢谢\n  expect: {route: model, answer: 订单号}\n"
RECORD = {"name": "退款", "user": "我要退款，谢谢", "expect": {"route": "model", "answer": "订单号"}}
LINE = json.dumps(RECORD, ensure_ascii=False)


@pytest.fixture
def load(tmp_path):
    def load(text, name="cases.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_cases(tmp_path / name)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", YAML.replace("\n", "\r\n")),
        ("a.yml", f"cases:\n{YAML}"),
        ("a.jsonl", f"\n{LINE}\r\n\r\n"),
        ("a.txt", LINE),
        ("a.json", f"[{LINE}]"),
        ("a.json", f'{{"cases": [{LINE}]}}'),
    ],
)
def test_every_way_of_saving_reads_alike(load, name, text, encoding):
    assert [case.model_dump() for case in load(text, name, encoding)] == [load(YAML)[0].model_dump()]


def test_values_in_yaml_keep_their_meaning(load):
    (case,) = load("user: no\ncontext: {vip: false, n: 3, zip: 01234, id: '7'}\nexpect: {answer: 1.10}")
    assert case.context == {"vip": False, "n": 3, "zip": "01234", "id": "7"}
    assert (case.turns[0].user, case.turns[0].expect.answer.contains) == ("no", ["1.10"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "holds no cases"),
        ("- hello", "line 1: expected a case"),
        ("- name: a", "line 1: `user`: it is required"),
        ("- user: a\n  expct: {}", "line 2: unknown key 'expct'; did you mean 'expect'"),
        ("- turns:\n  - user: a\n    expect:\n      anser: b", "line 4: unknown key 'anser'"),
        ("- user: a\n  expect: {route: modle}", "line 2: `route`"),
        ("- user: a\n  expect:\n    answer:", "line 3: .*no value"),
        ("- user: a\n  expect: {answer: {matches: '('}}", "line 2: .*not a valid regex"),
        ("- user: a\n  approve: perhaps", "line 2: `approved`"),
        ('- user: a\n  expect: {answer: {matches: "\\bA1"}}', "line 2: .*backspace"),
        ("- turns: [a]\n  expect: {}", "line 2: .*`expect` belongs in one of them"),
        ('{"user": "a", "expect": {"answer": "b"}, "expect": {}}', "line 1: duplicate key 'expect'"),
        ('{"cases":\n[{"user": "a"},\n{"usr": "b"}]}', "line 3: unknown key 'usr'"),
        ("- user: ' '", "message is empty"),
        ("- turns: []", "it is empty"),
        ("- {name: a, user: b}\n- {name: a, user: c}", "line 2: the name 'a' is already used on line 1"),
        ('{"user": "a"}\n{"user": b}', "line 2: not valid JSON"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, words):
    with pytest.raises(InputError, match=words):
        load(text)


def test_a_damaged_file_loads_or_is_refused(load):
    text = (Path(__file__).parents[2] / "examples" / "shop_cases.yaml").read_text(encoding="utf-8")
    languages = [case.name[:2] for case in load(text)]
    assert languages.count("en") == languages.count("zh") == 15
    chance, refused = random.Random(0), 0
    for _ in range(150):
        at = chance.randrange(1200)
        damaged = text[:at] + chance.choice(["", "[", "{", ": ", "\n", "- ", '"']) + text[at + 3 : 1250]
        try:
            assert load(damaged.rpartition("\n\n")[0])
        except InputError as error:
            refused += "cases.yaml" in str(error)
    assert 30 < refused < 150


def test_quotes_in_yaml_count_for_their_own_value_only(load):
    text = """
user: &id "7"
context:
  flags: {a: "false", b: false, c: ["1", 1, !!str 1]}
  alias: *id
  below:
    "7"
  <<: {merged: "7", number: 7}
"""
    assert load(text)[0].context == {
        "flags": {"a": "false", "b": False, "c": ["1", 1, "1"]},
        **dict.fromkeys(("alias", "below", "merged"), "7"),
        "number": 7,
    }


def test_cases_on_one_line_need_no_names(load):
    cases = load('[{"user": "a"}, {"turns": {"user": "b"}}]', "a.json")
    assert [(case.name, case.turns[0].user) for case in cases] == [("line 1", "a"), ("line 1, case 2", "b")]
