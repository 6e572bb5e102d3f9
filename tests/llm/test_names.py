import re

from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base.llm.names import wire_name


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sets(st.text("aZ9._- 查退\n", max_size=90), max_size=5))
def test_names_are_safe_stable_and_distinct(names):
    mapped = {wire_name(name) for name in names}
    assert len(mapped) == len(names)
    for name in mapped:
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name)
        assert wire_name(name) == name


def test_only_unsafe_names_change():
    assert wire_name("look-up_2") == "look-up_2"
    assert wire_name("math.sum").startswith("math_sum_")
    assert wire_name("search").startswith("search_")
