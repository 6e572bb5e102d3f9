import pytest
from langchain_core.tools import tool as langchain_tool

from snowland_agent_base.execution import tool
from snowland_agent_base.skills import SkillError, parse_skill_file, skill

from .support import write_skill


def test_tools_as_a_list_are_named_and_kept_as_given():
    def plain(): ...

    @tool(effect="read")
    def ours(): ...

    @langchain_tool
    def theirs():
        """Theirs."""

    assert skill("s", "D", tools=[plain, ours, theirs]).tools == {
        "plain": plain,
        "ours": ours,
        "theirs": theirs,
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": ""}, "needs a name"),
        ({"name": "two words"}, "no spaces"),
        ({"name": "a\nb"}, "one line"),
        ({"description": " "}, "needs a description"),
        ({"description": "x" * 10_001}, "limit"),
        ({"instructions": 3}, "must be text"),
        ({"tools": [lambda: 1]}, "no name"),
        ({"tools": {"a": 1}}, "must be a function"),
        ({"tools": len}, "a list of functions"),
        ({"tools": [len, len]}, "Two tools"),
        ({"keywords": [1]}, "list of texts"),
        ({"verison": "1"}, "no field 'verison'"),
    ],
)
def test_mistakes_in_code_are_refused(fields, message):
    with pytest.raises(SkillError, match=message):
        skill(**{"name": "s", "description": "D", **fields})


@pytest.fixture
def bundled(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    rule = "退款规则：七天内可以无理由退货。"
    files = {"references/a.md": rule.encode("gbk"), "assets/logo.png": b"\x89PNG\0", ".env": "KEY=1"}
    folder = write_skill(tmp_path, "demo", files=files | {"big.txt": "x" * 1_000_001})
    (folder / "out.txt").symlink_to(tmp_path / "secret.txt")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to(folder / "loop")
    (folder / "alias.md").symlink_to("references/a.md")
    return parse_skill_file(folder)


def test_resources_are_listed_and_read(bundled):
    assert bundled.list_resources() == ["alias.md", "assets/logo.png", "big.txt", "references/a.md"]
    for path in ("references/a.md", "./references\\a.md", "alias.md"):
        assert bundled.read_resource(path) == "退款规则：七天内可以无理由退货。"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("../secret.txt", "outside"),
        ("..\\secret.txt", "outside"),
        ("{root}/secret.txt", "outside"),
        ("out.txt", "outside"),
        ("up/secret.txt", "outside"),
        (".env", "hidden"),
        ("loop", "no file"),
        ("references", "no file"),
        ("a\0b", "not a usable"),
        ("assets/logo.png", "binary"),
        ("big.txt", "big.txt is too large"),
    ],
)
def test_resources_that_are_refused(bundled, tmp_path, path, message):
    with pytest.raises(SkillError, match=message):
        bundled.read_resource(path.format(root=tmp_path))


def test_a_skill_without_a_folder_has_no_resources():
    assert skill("s", "D").list_resources() == []
    with pytest.raises(SkillError, match="no folder"):
        skill("s", "D").read_resource("a.md")
