"""`openapi_tools`: what the model is offered, and what arrives at a real server."""

import copy
import json
import random
import uuid
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml
from fastapi import FastAPI, Form, Header, Query, UploadFile
from fastapi.testclient import TestClient
from pydantic import BaseModel

from snowland_agent_base import BaseAgent, ConfigurationError, ToolExecutor, openapi_tools
from snowland_agent_base.testing import tool_call

from .support import image, recording_server

SHOP = """
openapi: 3.0.3
servers: [{url: "https://{region}.shop.example/v1/", variables: {region: {default: eu}}}]
paths:
  /orders/{order-id}:
    parameters: [{$ref: "#/components/parameters/order"}]
    get:
      operationId: getOrder
      summary: 根据订单号查询订单的物流状态和退款进度
      parameters:
        - {name: country, in: query, schema: {type: string, enum: [NO, SE, 01]}}
        - {name: key, in: query, schema: {type: string}}
        - {name: X-Auth-Assertion, in: header, schema: {type: string}}
    delete: {}
  /orders/{order-id}/refunds:
    post:
      operationId: orders.refund
      parameters:
        - {$ref: "#/components/parameters/order"}
        - {name: Shop-Request-Id, in: header, schema: {type: string, format: uuid}}
        - {name: X-Reason, in: header, schema: {type: string}}
      requestBody:
        content:
          application/xml: {schema: {$ref: "#/components/schemas/Refund"}}
          application/json: {schema: {$ref: "#/components/schemas/Refund"}}
      responses:
        200: {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Item"}}}}
components:
  securitySchemes:
    key: {type: apiKey, in: query, name: key}
  parameters:
    order: {name: order-id, in: path, required: true, schema: {type: string}}
  schemas:
    Stored:
      type: object
      properties: {id: {type: string, readOnly: true}}
    Item:
      properties: {sku: {type: string}, parts: {type: array, items: {$ref: "#/components/schemas/Item"}}}
    Refund:
      allOf:
        - $ref: "#/components/schemas/Stored"
        - required: [id, amount]
          properties:
            amount: {type: number, minimum: 0, exclusiveMinimum: true}
            title: {type: string, nullable: true, pattern: "^(?<!"}
            item: {$ref: "#/components/schemas/Item"}
"""


@pytest.fixture(scope="module")
def server():
    with recording_server() as running:
        yield running


def call(tools, name, /, **arguments):
    executor = ToolExecutor(retry_interval=0)
    for made in tools:
        executor.register(made.name, made)
    return executor.execute(name, **arguments)


def one_operation(**operation):
    return {"openapi": "3.1.0", "paths": {"/a": {"post": {"operationId": "a", **operation}}}}


def test_names_effects_and_arguments():
    read, delete, refund = openapi_tools(SHOP)
    assert [(made.name, made.effect) for made in (read, delete, refund)] == [
        ("getOrder", "read"),
        ("delete_orders_order_id", "write"),
        ("orders.refund", "write"),
    ]
    assert read.parameters["properties"] == {
        "order-id": {"type": "string"},
        "country": {"type": "string", "enum": ["NO", "SE", "01"]},
    }
    assert set(refund.parameters["properties"]) == {"order-id", "X-Reason", "amount", "title", "item"}
    assert refund.parameters["required"] == ["order-id", "amount"]
    [chosen] = openapi_tools(SHOP, include=["orders.refund"], effects={"orders.refund": "idempotent"})
    assert chosen.effect == "idempotent"


def test_a_models_call_arrives_as_described(server, make_agent, ask):
    url, requests = server
    body = {"amount": 3.5, "title": None, "item": {"parts": [{"parts": [{"sku": "茶"}]}]}}
    tools = openapi_tools(SHOP, base_url=f"{url}/v1/", headers={"X-Shop": "7"}, query={"key": "secret"})
    agent = make_agent([tool_call("orders.refund", **{"order-id": "A/1"}, **body), "Done."], tools=tools)
    assert ask(agent, "Refund it")["steps"][0]["observation"]["success"]
    sent = requests[-1]
    assert (sent.method, sent.target) == ("POST", "/v1/orders/A%2F1/refunds?key=secret")
    assert (json.loads(sent.body), sent.headers["x-shop"]) == (body, "7")
    assert uuid.UUID(sent.headers["shop-request-id"])


@pytest.mark.parametrize(
    "wrong",
    [
        {"amount": 0},
        {"amount": 1, "id": "mine"},
        {"amount": 1, "item": {"parts": [{"parts": [{"sku": []}]}]}},
        {"amount": 1, "X-Reason": "a\r\nX-Admin: 1"},
    ],
)
def test_a_wrong_call_fails_and_sends_nothing(server, wrong):
    url, requests = server
    before = len(requests)
    outcome = call(openapi_tools(SHOP, base_url=url), "orders.refund", **{"order-id": "A1"}, **wrong)
    assert (outcome["success"], outcome.get("status"), len(requests)) == (False, None, before)


@pytest.mark.parametrize(
    ("options", "value", "query"),
    [
        ({}, ["a", "b"], "v=a&v=b"),
        ({}, True, "v=true"),
        ({}, {"R": 1, "G": 2}, "R=1&G=2"),
        ({"explode": False}, ["a", "b"], "v=a,b"),
        ({"explode": False}, {"R": 1, "G": 2}, "v=R,1,G,2"),
        ({"style": "pipeDelimited"}, [1, 2], "v=1|2"),
        ({"style": "deepObject"}, {"a": {"b": [1]}}, "v[a][b][0]=1"),
        ({"content": {"application/json": {}}}, {"a": 1}, 'v={"a": 1}'),
    ],
)
def test_query_styles(server, options, value, query):
    url, requests = server
    spec = one_operation(parameters=[{"name": "v", "in": "query", **options}])
    assert call(openapi_tools(spec, base_url=url), "a", v=value)["success"]
    assert (parse_qsl(urlsplit(requests[-1].target).query), requests[-1].body) == (parse_qsl(query), b"")


def test_names_that_clash_or_that_providers_refuse(server):
    url, requests = server
    places = [("id", "query"), ("id", "cookie"), ("filter[by]", "query")]
    spec = one_operation(
        parameters=[{"name": name, "in": place} for name, place in places],
        requestBody={"content": {"application/json": {"schema": {"properties": {"id": {}}}}}},
    )
    call(openapi_tools(spec, base_url=url), "a", id=1, cookie_id="2;x=y", filter_by=3, body={"id": 4})
    sent = requests[-1]
    assert (sent.target, sent.body) == ("/a?id=1&filter%5Bby%5D=3", b'{"id": 4}')
    assert sent.headers["cookie"] == "id=2%3Bx%3Dy"


class Line(BaseModel):
    sku: str
    count: int | None = None


def test_fastapi_understands_calls_made_from_its_own_description(build):
    app = FastAPI()

    @app.put("/carts/{cart}", operation_id="fill")
    def fill(cart: int, lines: list[Line], tag: Annotated[list[str], Query()], x_site: str = Header()):
        return [cart, lines, tag, x_site]

    @app.post("/notes", operation_id="note")
    def note(text: Annotated[str, Form()], mood: Annotated[Literal["glad", "sad"], Form()]):
        return [text, mood]

    @app.post("/claims", operation_id="claim")
    async def claim(photo: UploadFile, order: Annotated[str, Form()]):
        return [order, photo.filename, await photo.read() == image()]

    def relay(request):
        reply = client.request(request.method, request.target, headers=request.headers, content=request.body)
        return reply.status_code, reply.content

    calls = [
        tool_call("fill", cart=7, tag=["a", "b"], body=[{"sku": "tea"}], **{"x-site": "hz"}),
        tool_call("note", text="你好 & bye", mood="glad"),
        tool_call("claim", photo="box.png", order="A1"),
        tool_call("claim", photo="other.png", order="A2"),
    ]
    with TestClient(app) as client, recording_server(relay) as (url, _):
        agent = build(BaseAgent, [calls, "Here you are."], tools=openapi_tools(f"{url}/openapi.json"))
        steps = agent.run("Go", attachments=[("box.png", image())])["steps"]
    assert [step["observation"]["result"] for step in steps[:4]] == [
        [7, [{"sku": "tea", "count": None}], ["a", "b"], "hz"],
        ["你好 & bye", "glad"],
        ["A1", "box.png", True],
        None,
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_files_as_people_save_them(tmp_path, encoding, suffix):
    text = SHOP.replace("[NO, SE, 01]", "['NO', SE, '01']")
    if suffix == "json":
        text = json.dumps(yaml.safe_load(text), indent="\t", ensure_ascii=False)
    (path := tmp_path / f"shop.{suffix}").write_text(text, encoding, newline="\r\n")
    assert [made.schema for made in openapi_tools(path)] == [made.schema for made in openapi_tools(SHOP)]


def test_a_gbk_file_with_one_short_chinese_phrase(tmp_path):
    spec = yaml.safe_load(SHOP.replace("根据订单号查询订单的物流状态和退款进度", "查询订单"))
    (path := tmp_path / "shop.json").write_text(json.dumps(spec, indent="\t", ensure_ascii=False), "gbk")
    assert openapi_tools(path)[0].description == "查询订单"


def test_references_into_other_files(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/body.yaml").write_text("properties: {n: {$ref: '#/count'}}\ncount: {type: integer}")
    spec = one_operation(
        requestBody={"content": {"application/json": {"schema": {"$ref": "parts/body.yaml"}}}}
    )
    (tmp_path / "api.json").write_text(json.dumps(spec))
    [made] = openapi_tools(tmp_path / "api.json", base_url="https://shop.example")
    assert made.validate({"body": {"n": "3"}}).json == {"body": {"n": 3}}


def test_a_web_of_references_stays_small():
    def level(n):
        return {"properties": {name: {"$ref": f"#/levels/{(n + 1) % 40}"} for name in "abcdef"}}

    spec = one_operation(requestBody={"content": {"application/json": {"schema": level(-1)}}})
    [made] = openapi_tools({**spec, "levels": list(map(level, range(40)))}, base_url="https://shop.example")
    assert len(json.dumps(made.schema)) < 100_000


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "    Stored:",
            "    Gone:",
            r"POST /orders/.*/refunds: .*'#/components/schemas/Stored' leads nowhere",
        ),
        ('Item"}}}}\ncomp', 'Gone"}}}}\ncomp', "Gone' leads nowhere"),
        ("#/components/schemas/Stored", "https://shop.example/s.json", "is not followed"),
        ("type: object", "$ref: '#/components/schemas/Stored'", "in a circle"),
        ("openapi: 3.0.3", "swagger: '2.0'", "Swagger 2.0"),
        ("https://{region}.shop.example", "", "give `base_url`"),
        ("orders.refund", "getOrder", "same operationId"),
        ("in: query, schema", "in: body, schema", "A parameter needs"),
        ("    get:", "\tget:", "line 7"),
    ],
)
def test_a_broken_description_fails_at_set_up(old, new, cause):
    with pytest.raises(ConfigurationError, match=cause):
        openapi_tools(SHOP.replace(old, new))


def test_a_misspelt_operation_is_refused():
    with pytest.raises(ConfigurationError, match=r"no operation 'refund'.*orders\.refund"):
        openapi_tools(SHOP, include=["refund"])


def test_any_damage_gives_tools_or_a_configuration_error():
    chance = random.Random(1)
    whole = json.loads(json.dumps(yaml.safe_load(SHOP)))
    refused = 0
    for _ in range(150):
        node = spec = copy.deepcopy(whole)
        while True:
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not node[key] or not isinstance(node[key], dict | list) or chance.random() < 0.15:
                break
            node = node[key]
        node[key] = chance.choice([None, 7, "text", [], [1], {}, {"$ref": "#"}, True])
        try:
            openapi_tools(spec)
        except ConfigurationError:
            refused += 1
    assert 0 < refused < 150
