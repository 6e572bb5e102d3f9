import random

import pytest

from snowland_agent_base import BaseAgent, ConfigurationError, InputError, Scenario, SnowlandError

FILE = r"""version: 1
scenarios:
  - name: lookup
    keywords: [where is, 到哪，查物流]
    slots:
      order_id:
        pattern: '\b[A-Z]\d{4}\b'
        ask: 请问订单号是多少？
    steps:
      - tool: get_order
        name: order
        tool_input:
          order_id: {order_id}
    answer:
      en: "{order_id} is {order.status}."
      zh: 订单{order_id}的状态：{order.status}
    cache_ttl: 60
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return Scenario.load(tmp_path / "s.yaml")

    return load


@pytest.fixture
def answer(build, shop):
    def answer(scenarios, text):
        agent = build(BaseAgent, tools=shop.tools)
        agent.add_rule(scenarios)
        return agent.run(text)["answer"]

    return answer


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_file_reads_the_same_as_windows_saves_it(load, answer, encoding):
    scenarios = load(FILE.replace("\n", "\r\n"), encoding)
    assert answer(scenarios, "查物流A1001") == "订单A1001的状态：shipped"
    assert scenarios[0].cache_ttl == 60


@pytest.mark.parametrize(
    "text",
    [
        "name: hi\nkeywords: hello, no\nanswer: Yes",
        "- name: hi\n  keywords: [no]\n  answer: Yes\n  slots:\n  cache_ttl: null",
        "hi:\n  regex: ^no$\n  answer: Yes",
        "scenarios:\n  hi: {keywords: no, answer: '{x}', slots: [{name: x, default: Yes}]}",
    ],
)
def test_each_layout_is_read_and_yes_stays_text(load, answer, text):
    assert answer(load(text), "no") == "Yes"


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("keywords", "keyword", "line 4: scenario 'lookup', keyword: there is no key"),
        ("{order_id}\n", "{order}\n", "line 13: scenario 'lookup', steps.1.tool_input.order_id"),
        ("[A-Z]", "[A-Z", "line 7: .* not a valid regex"),
        (r"'\b[A-Z]\d{4}\b'", r'"\bA"', "line 7: .* single quotes"),
        ("60", "a minute", "line 17: .* number of seconds"),
        ("version: 1", "version: 2", "line 1: this release reads format version 1"),
        ("name: lookup", "description: x", "line 3: a scenario needs a `name`"),
        ("    steps", "\tsteps", "line 9: not valid YAML"),
        ("scenarios:\n", "scenarios:\n  - {name: lookup, keywords: a, answer: b}\n", "line 4: .* line 3"),
    ],
)
def test_an_error_names_the_file_and_line(load, old, new, problem):
    with pytest.raises(SnowlandError, match=rf"s\.yaml, {problem}"):
        load(FILE.replace(old, new))


def test_a_missing_tool_is_reported_with_its_line(load, answer):
    with pytest.raises(ConfigurationError, match=r"s\.yaml, line 10: .* no tool 'get_it'"):
        answer(load(FILE.replace("get_order", "get_it")), "hello")


def test_a_folder_gives_its_yaml_files_in_order(tmp_path):
    with pytest.raises(InputError, match="holds no scenarios"):
        Scenario.load(tmp_path)
    with pytest.raises(InputError, match=r"absent\.yaml"):
        Scenario.load(tmp_path / "absent.yaml")
    for name in ("b.YML", "a.yaml", "._a.yaml", "c.txt"):
        (tmp_path / name).write_text(f"name: {name}\nkeywords: x\nanswer: y")
    assert [scenario.name for scenario in Scenario.load(tmp_path)] == ["a.yaml", "b.YML"]


def test_a_damaged_file_loads_or_gives_our_error_with_its_name(load):
    chance, refused = random.Random(4), 0
    values = ["", "[]", "{}", "[[a]]", "{a: b}", "[{a: [b]}]", "x", "'{'", "' '", "{a}", "[a, a]", "~"]
    for _ in range(500):
        lines = FILE.splitlines()
        at = chance.randrange(len(lines))
        end = at + chance.choice([1, 1, 2, 3, 4])
        lines[at:end] = chance.choice([[], [f"{lines[at].partition(':')[0]}: {chance.choice(values)}"]])
        try:
            assert load("\n".join(lines))
        except SnowlandError as error:
            assert "s.yaml" in str(error)
            refused += 1
    assert 100 < refused < 500
