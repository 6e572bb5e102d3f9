"""Tools given as plain JSON Schema, in the dialects that catalogues really use."""

import copy
import json
import random
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from snowland_agent_base import ConfigurationError, InputError, Tool, build_llm
from snowland_agent_base.llm.names import wire_name
from tests.outside.support import Service, first, schema
from tests.support.model_server import ModelServer, call


def made(parameters):
    return Tool("t", lambda **arguments: arguments, parameters=parameters)


def test_a_catalogue_schema_goes_over_the_wire_and_runs(make_agent, ask):
    given = {
        "type": "dict",
        "properties": {"from": {"type": "tuple", "items": {"type": "float"}}, "title": {"type": "any"}},
        "required": ["from"],
    }
    untouched, arguments = copy.deepcopy(given), {"from": [1.5, 2], "title": None}
    with ModelServer(call(wire_name("math.sum"), **arguments), "3.5") as server:
        agent = make_agent(build_llm("qwen-plus", base_url=server.url))
        agent.register_tool("math.sum", lambda **values: values, parameters=given)
        assert first(ask(agent, "Add them"))["result"] == arguments
    sent = server.requests[0]["tools"][0]["function"]["parameters"]
    assert sent == schema("from", **{"from": {"type": "array", "items": {"type": "number"}}, "title": {}})
    assert given == untouched


@pytest.mark.parametrize(
    ("kind", "sent", "received"),
    [
        ("string", 77310, "77310"),
        ("integer", "12", 12),
        ("integer", 12.0, 12),
        ("number", 12.0, 12.0),
        ("bool", "True", True),
        ("List[int]", "[1, 2]", [1, 2]),
        ({"type": "string", "nullable": True}, None, None),
        ({"type": "string", "enum": ["Bronze", "Wood"]}, "bronze", "Bronze"),
        ({"type": "integer", "enum": ["1", "2"]}, 2, 2),
        ({"type": "array", "enum": ["a", "b"]}, ["b"], ["b"]),
        ({"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}, [1, "2"], ["1", 2]),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"a": "1"}, {"a": 1}),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "3", 3),
    ],
)
def test_slips_that_lose_nothing_are_mended(kind, sent, received):
    assert repr(made(schema("x", x=kind)).validate({"x": sent}).keywords) == repr({"x": received})


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("number", "ten"),
        ("number", "NaN"),
        ("number", "1e999"),
        ("number", float("nan")),
        ("integer", 1.5),
        ("integer", True),
        ("string", None),
        ({"enum": ["MB", "Mb"]}, "mb"),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0),
    ],
)
def test_wrong_values_are_refused(kind, sent):
    with pytest.raises(InputError, match="Invalid arguments for t"):
        made(schema("x", x=kind)).validate({"x": sent})


def test_missing_and_unlisted_arguments_are_named_and_blank_optional_ones_dropped():
    tool = made(schema("a", a="string", b="integer"))
    assert tool.validate({"a": "x", "b": None}).keywords == {"a": "x"}
    with pytest.raises(InputError, match=r"(?=.*'a' is a required)(?=.*'c' was unexpected)"):
        tool.validate({"c": 1})


def test_references_are_followed_inside_the_schema_and_never_fetched():
    node = schema(n="integer", next={"$ref": "#/$defs/node"})
    tool = made({**schema(x={"$ref": "#/$defs/node"}), "$defs": {"node": node}})
    assert tool.validate({"x": {"next": {"n": "1"}}}).keywords == {"x": {"next": {"n": 1}}}
    with Service() as service, pytest.raises(InputError, match="leads nowhere"):
        made(schema(x={"$ref": service.url})).validate({"x": 1})
    assert service.requests == []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"type": "string"}, "must be an object"),
        (schema(x="strnig"), "properties.x.type"),
        (schema(x={"pattern": "("}), "properties.x.pattern"),
        ({"order": {"type": "string"}}, "looks like"),
        ({"name": "t", "parameters": schema(x="string")}, "under 'parameters'"),
        (json.loads('{"properties": {"x": ' * 40 + "{}" + "}}" * 40), "nested more than 32"),
        ('{"type": "object"}', "JSON Schema"),
    ],
)
def test_an_unusable_schema_is_refused_with_its_cause(given, cause):
    with pytest.raises(ConfigurationError, match=cause):
        made(given)


def test_any_json_gives_a_valid_schema_or_a_clear_error():
    chance, registered = random.Random(7), 0
    keys = ("type", "properties", "items", "required", "enum", "anyOf", "default", "$ref", "nullable", "x")
    leaves = ("dict", "float", "array", "any", "x", "#", "", "1", 1, 2.0, True, None)

    def junk(depth):
        kind = chance.randrange(4) if depth else 0
        if kind == 1:
            return [junk(depth - 1) for _ in range(chance.randrange(3))]
        return {key: junk(depth - 1) for key in chance.sample(keys, 2)} if kind else chance.choice(leaves)

    for _ in range(600):
        try:
            tool = made({"properties": {"x": junk(3)}})
            Draft202012Validator.check_schema(tool.parameters)
            registered += 1
            tool.validate({"x": junk(2)})
        except (ConfigurationError, InputError):
            pass
    assert registered > 50


def test_the_exports_load_nothing_until_they_are_used():
    program = """
import sys
from snowland_agent_base import BaseAgent
assert not [name for name in sys.modules if name.endswith(("execution.http", "execution.mcp", ".otel"))]
from snowland_agent_base import http_tool, instrument, mcp_tools
from snowland_agent_base.execution import http_tool, mcp_tools
assert not {"mcp", "jsonschema"} & set(sys.modules)
sys.modules["mcp"] = sys.modules["opentelemetry.trace"] = None
for use in (lambda: mcp_tools(["server"]), lambda: instrument(BaseAgent(None))):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    said = subprocess.run(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert "'mcp' extra" in said and "'otel' extra" in said
