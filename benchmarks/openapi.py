"""Real OpenAPI descriptions: does each operation register, and send what the description asks for?

python benchmarks/openapi.py --data DIR

DIR/openapi holds JSON and YAML descriptions. No model takes part. A strict loopback provider is offered each
tool and replays two calls: one with the required arguments, and one with all. Each request that then reaches
a loopback server is checked against the description as PyYAML reads it, with none of the product's code.
"""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import yaml
from jsonschema import Draft202012Validator

from snowland_agent_base import BaseAgent, Tool, build_llm, openapi_tools
from snowland_agent_base.core.text import estimate_tokens
from snowland_agent_base.llm.names import wire_name

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.doors.support import PDF, Received, recording_server
from tests.support.model_server import ModelServer, Reply

TEXTS = ("a b/茶&=", "A1", "10", "USD", "2030-01-02T03:04:05Z", "ann@shop.example", "A", "A" * 13, "1" * 36)


def example(schema: dict[str, Any], root: dict[str, Any], whole: bool, depth: int = 0) -> Any:
    """A value that fits: with every field if `whole`, and else with the required ones."""
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root, whole and depth < 6, depth + 1)
    if "enum" in schema:
        return schema["enum"][0]
    if "attached" in schema.get("description", "")[-20:]:
        return "invoice.pdf"
    kind = schema.get("type", "object")
    if kind == "object":
        fields = schema.get("properties", {})
        names = fields if whole else schema.get("required", ())
        return {name: example(fields[name], root, whole, depth + 1) for name in names}
    if kind == "array":
        return [example(schema["items"], root, whole, depth + 1)] * min(2, schema.get("maxItems", 2))
    if kind == "string":
        fitting = Draft202012Validator(schema).is_valid
        return next(filter(fitting, TEXTS), "1" * schema.get("minLength", 1))
    return True if kind == "boolean" else schema.get("minimum", 1)


def faults(
    spec: dict[str, Any], path: str, method: str, arguments: dict[str, Any], sent: Received
) -> Iterator[str]:
    """What the description, or the call, says otherwise than the request."""
    operation = spec["paths"][path][method]
    url = urlsplit(sent.target)
    in_path = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path), url.path)
    if in_path is None or sent.method != method.upper():
        yield f"went to {sent.method} {url.path}"
        return
    found = {
        "path": {name: [unquote(value)] for name, value in in_path.groupdict().items()},
        "query": parse_qs(url.query),
        "header": {name: [value] for name, value in sent.headers.items()},
    }
    rest = dict(arguments)
    for parameter in operation.get("parameters", ()):
        if "$ref" in parameter:
            parameter = spec["components"]["parameters"][parameter["$ref"].rpartition("/")[2]]
        name, place = parameter["name"], parameter["in"]
        arrived = found[place].get(name.lower() if place == "header" else name)
        if name in rest:
            given = rest.pop(name)
            if arrived != [str(each) for each in (given if isinstance(given, list) else [given])]:
                yield f"{name} arrived as {arrived}"
        elif parameter.get("required") and not arrived:
            yield f"{name} is missing"
    described = operation.get("requestBody", {})
    kind = sent.headers.get("content-type")
    if not sent.body:
        if rest or described.get("required"):
            yield "the body is missing"
    elif kind not in described.get("content", {}):
        yield f"the body is {kind}"
    elif kind != "application/json":
        if sent.body != PDF:
            yield "the file differs"
    else:
        body = json.loads(sent.body)
        if body != rest.get("body", rest):
            yield "the body differs from the arguments"
        schema = {**described["content"][kind]["schema"], "components": spec["components"]}
        yield from (error.message for error in Draft202012Validator(schema).iter_errors(body))


def arguments_for(tool: Tool, whole: bool) -> dict[str, Any]:
    arguments: dict[str, Any] = example(tool.parameters, tool.parameters, whole)
    return {
        name: "A1" if name == "Prefer" else value for name, value in arguments.items()
    }  # A header is ASCII.


def check(file: Path, provider: ModelServer, url: str, requests: list[Received]) -> Counter[str]:
    spec = yaml.load(file.read_text(encoding="utf-8"), yaml.CSafeLoader)
    tools = {tool.name: tool for tool in openapi_tools(file, base_url=url)}
    llm = build_llm("qwen-plus", base_url=provider.url)
    counts: Counter[str] = Counter()
    for path, item in spec["paths"].items():
        for method, operation in item.items():
            counts["operations"] += 1
            tool = tools[operation["operationId"]]
            counts["registered"] += tool.effect == ("read" if method == "get" else "write")
            counts["tokens"] += estimate_tokens(json.dumps(tool.schema))
            for whole in (False, True):
                arguments = arguments_for(tool, whole)
                requests.clear()
                provider.script(Reply(calls=[(wire_name(tool.name), arguments)]))
                agent = BaseAgent(llm, tools=[tool], use_perception=False)
                result = agent.run("Go ahead", attachments=[("invoice.pdf", PDF)])
                problems = [f"not sent: {result['steps'][0]}"]
                if requests:
                    problems = list(faults(spec, path, method, arguments, requests[0]))
                counts["calls"] += 1
                counts["valid requests"] += not problems
                for problem in problems:
                    print(f"  {tool.name}: {problem[-300:]}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "openapi"
    files = sorted(path for path in folder.glob("*") if path.suffix in (".json", ".yaml", ".yml"))
    if not files:
        parser.error("There are no openapi/*.json or *.yaml files in that folder.")
    with ModelServer(default="OK.") as provider, recording_server() as (url, requests):
        for file in files:
            counts = check(file, provider, url, requests)
            print(f"{file.name}: " + ", ".join(f"{count:,} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    main()
