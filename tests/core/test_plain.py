from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from snowland_agent_base.core.plain import plain, to_json


@dataclass
class Pair:
    left: object
    right: object


class Node(BaseModel):
    parts: list


@pytest.mark.parametrize(
    "double",
    [lambda v: [v, v], lambda v: {"a": v, "b": v}, lambda v: Pair(v, v), lambda v: Node(parts=[v, v])],
)
def test_forty_levels_of_shared_references_are_cut(double):
    value = "x" * 1000
    for _ in range(40):
        value = double(value)
    text = to_json(plain({"id": "A1", "tree": value}))
    assert text.startswith('{"id": "A1"') and "[repeated too often]" in text and len(text) < 50_000_000


def test_ordinary_sharing_is_copied_whole():
    shop = Pair("Snowland", ["cn", "en"])
    rows = [{"number": number, "shop": shop} for number in range(2000)]
    assert plain(rows)[-1] == {"number": 1999, "shop": {"left": "Snowland", "right": ["cn", "en"]}}
