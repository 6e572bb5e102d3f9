import os

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base.skills import SkillError, parse_skill_file

from .support import write_skill


@pytest.fixture
def parse(tmp_path):
    return lambda front, **more: parse_skill_file(write_skill(tmp_path, "demo", front, **more) / "SKILL.md")


@pytest.mark.parametrize(
    ("written", "meant", "warns"),
    [
        ("Use for: refunds", "Use for: refunds", True),
        ("Handles ticket #42", "Handles ticket #42", True),
        ("Press # to go on", "Press # to go on", True),
        ("#1 in refunds", "#1 in refunds", True),
        ("Refunds.  # reword this", "Refunds.", False),
        ("Writes C# code", "Writes C# code", False),
        (">-\n  Two: lines\n  #42 here", "Two: lines #42 here", False),
        ("|\n  Above\n  ---\n  below", "Above\n---\nbelow", False),
        ("Before --- after", "Before --- after", False),
        ("Refunds and\n  returns. Use for: both", "Refunds and returns. Use for: both", True),
        ("\n  Use for: refunds\n  and returns", "Use for: refunds and returns", True),
        ("\n  Plain\n  lines", "Plain lines", False),
        ('"Quoted: \\"yes\\"" # why', 'Quoted: "yes"', False),
        ("'It's for refunds'", "It's for refunds", True),
        ('"Reads C:\\data"', "Reads C:\\data", True),
        ('"Refund" means money back', '"Refund" means money back', True),
        ("[Beta] Refunds", "[Beta] Refunds", True),
        ("**Always** use this", "**Always** use this", True),
        ("`git` help 🙂", "`git` help 🙂", True),
        ("no", "no", False),
        ("适用场景：退款", "适用场景：退款", False),
    ],
)
def test_a_description_is_read_as_meant(parse, written, meant, warns):
    found = parse(f"name: demo\ndescription: {written}\nlicense: MIT")
    assert (found.description, found.license) == (meant, "MIT")
    assert [warning.line for warning in found.diagnostics] == ([3] if warns else [])


def test_every_field(parse, tmp_path):
    found = parse(
        "name: demo # a comment\ndescription: D\nlicense: MIT\ncompatibility: Needs git\n"
        "allowed-tools: Bash(git add:*) Read\ndisable-model-invocation: true\n"
        "metadata:\n  version: 1.10\n  beta: no\n  snowland-keywords: money back，退钱",
        body="    indented\n\n---\n\nMore.",
    )
    assert (found.name, found.compatibility, found.path) == ("demo", "Needs git", tmp_path / "demo")
    assert found.allowed_tools == ["Bash(git add:*)", "Read"]
    assert (found.metadata["version"], found.metadata["beta"]) == ("1.10", "no")
    assert found.keywords == ["money back", "退钱"]
    assert found.disable_model_invocation
    assert found.instructions == "    indented\n\n---\n\nMore."
    assert found.diagnostics == []


@pytest.mark.parametrize(
    "written", ["[Read, Grep]", "\n  - Read\n  - Grep", "\n- Read\n- Grep", "Read, Grep"]
)
def test_allowed_tools_in_any_form(parse, written):
    assert parse(f"name: demo\ndescription: D\nallowed-tools: {written}").allowed_tools == ["Read", "Grep"]


@pytest.mark.parametrize(
    ("front", "line", "words"),
    [
        ("name: other\ndescription: D", 2, "differs from the folder"),
        ("description: D\nname: 退款", 3, "beyond a-z"),
        ("description: D\nname: My_Skill", 3, "lower-case"),
        (f"description: D\nname: {'a' * 65}", 3, "allows 64"),
        ("description: D", 1, "name is missing"),
        (f"name: demo\ndescription: {'a' * 1025}", 3, "allows 1,024"),
        ("name: demo\nDescription: D", 3, "Spell"),
        ("name: demo\ndescription：D", 3, "ASCII colon"),
        ("name:demo\ndescription: D", 2, "ASCII colon"),
        ("name: demo\ndescription: D\nversion: 1.10", 4, "no field 'version'"),
        ("name: demo\ndescription: D\nmetadata:\n\tauthor: me", 5, "plain spaces"),
        ("name: demo\ndescription: D\nmetadata:\n  note: see: this", 5, "in quotes"),
        ("name: demo\ndescription: D\nmetadata: text", 4, "metadata should"),
    ],
)
def test_a_broken_rule_is_a_warning_with_its_line(parse, front, line, words):
    assert [warning.line for warning in parse(front).diagnostics if words in warning.message] == [line]


def test_nested_metadata_is_left_to_yaml(parse):
    found = parse(
        'name: demo\ndescription: D\nmetadata:\n  {\n    "bins": ["git"],\n    "os": "linux",\n  }\n'
        "hooks:\n  - on: start\n    run it: |\n      a: b: c"
    )
    assert found.metadata == {
        "bins": ["git"],
        "os": "linux",
        "hooks": [{"on": "start", "run it": "a: b: c\n"}],
    }


def test_a_field_of_another_client_is_kept_as_text(parse):
    assert parse("name: demo\ndescription: D\nversion: 1.10").metadata == {"version": "1.10"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_saved_on_windows(tmp_path, encoding, newline):
    text = "---\nname: 退款\ndescription: >-\n  处理退款\n  and returns\n---\n第一步\n第二步\n"
    data = text.replace("\n", newline).encode(encoding)
    found = parse_skill_file(write_skill(tmp_path, "退款", files={"SKILL.md": data}))
    assert (found.name, found.description) == ("退款", "处理退款 and returns")
    assert found.instructions == "第一步\n第二步"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(12))
REFUSED = {
    r"SKILL.md:1: .*must start with front matter": "# Title\n",
    "never closed": "---\nname: demo\ndescription: D\n",
    "must hold": "---\n---\n",
    r"SKILL.md:3: A skill needs a description": "---\nname: demo\ndescription:\n---\n",
    "needs a description, as text": "---\nname: demo\ndescription: [a, b]\n---\n",
    r"SKILL.md:\d: .*not valid YAML": "---\nname: [demo\ndescription: D\n---\n",
    r"SKILL.md:4: .*duplicate key": "---\nname: a\ndescription: D\nname: b\n---\n",
    "tag": "---\nname: a\ndescription: !!python/name:os.getcwd\n---\n",
    "aliases expand": f"---\nname: demo\ndescription: D\n{BOMB}---\n",
    "nest": f"---\nname: demo\ndescription: D\nx: {'[' * 9000}{']' * 9000}\n---\n",
    "too large: the limit is 1,000,000": "---\nname: demo\ndescription: D\n---\n" + "x" * 1_000_000,
    "front matter is too large": f"---\nname: demo\ndescription: {'x' * 70_000}\n---\n",
    "binary": b"\x89PNG\r\n\x1a\n\x00",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(tmp_path, message):
    with pytest.raises(SkillError, match=message):
        parse_skill_file(write_skill(tmp_path, "demo", files={"SKILL.md": REFUSED[message]}))


def test_only_an_ordinary_file_of_the_folder_is_read(tmp_path):
    with pytest.raises(SkillError, match="no file"):
        parse_skill_file(tmp_path)
    os.mkfifo(tmp_path / "SKILL.md")
    with pytest.raises(SkillError, match="pipe"):
        parse_skill_file(tmp_path)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/SKILL.md").symlink_to(write_skill(tmp_path, "elsewhere") / "SKILL.md")
    with pytest.raises(SkillError, match="outside"):
        parse_skill_file(tmp_path / "linked")


AWKWARD = st.lists(st.sampled_from([*"ab 退\n\t:#-'\"[]{}&*!|>\\,：", ": ", " #", "---", "\n  "])).map(
    "".join
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(text=AWKWARD.filter(str.strip), style=st.sampled_from([None, '"', "'", "|", ">"]))
def test_valid_yaml_is_never_changed(tmp_path_factory, text, style):
    fields = {"name": "demo", "description": text, "metadata": {"note": text}}
    front = yaml.safe_dump(fields, allow_unicode=True, default_style=style, width=20).removesuffix("...\n")
    found = parse_skill_file(write_skill(tmp_path_factory.getbasetemp(), "demo", front.removesuffix("\n")))
    assert (found.description, found.metadata, found.diagnostics) == (text.strip(), {"note": text}, [])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(key=st.sampled_from(["name", "license", "metadata", "allowed-tools", "other"]), a=AWKWARD, b=AWKWARD)
def test_any_text_loads_or_is_refused(tmp_path_factory, key, a, b):
    folder = write_skill(tmp_path_factory.getbasetemp(), "demo", f"description: {a}\n{key}: {b}")
    try:
        assert parse_skill_file(folder).description
    except SkillError as error:
        assert error.diagnostic.line
