"""Real tool schemas: does each register, go over the wire, and accept its right calls?

python benchmarks/bfcl.py --data DIR

DIR/bfcl holds *.jsonl files whose lines have the `function` and `ground_truth` of one question of the
Berkeley Function Calling Leaderboard. No model takes part: a strict loopback server replays the right calls.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

from snowland_agent_base import BaseAgent, ConfigurationError, build_llm
from snowland_agent_base.llm.names import wire_name

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support.model_server import ModelServer, Reply

LEFT_OUT = ""  # Among an argument's accepted values, this says that it may be left out.


def right_calls(accepted: dict[str, Any], required: list[str]) -> Iterator[dict[str, Any]]:
    """Enough calls to use each accepted value of each argument once, the first with every argument given."""
    choices = {
        name: [value for value in values if value != LEFT_OUT]
        + [LEFT_OUT] * (LEFT_OUT in values and name not in required)
        for name, values in accepted.items()
    }
    for turn in range(max([1, *map(len, choices.values())])):
        picked = {name: values[min(turn, len(values) - 1)] for name, values in choices.items() if values}
        yield {name: concrete(value) for name, value in picked.items() if value != LEFT_OUT}


def concrete(value: Any) -> Any:
    """Inside an object, too, each key has a list of accepted values."""
    if isinstance(value, dict) and all(isinstance(each, list) for each in value.values()):
        return next(right_calls(value, []))
    return [concrete(item) for item in value] if isinstance(value, list) else value


def check(question: dict[str, Any], server: ModelServer, llm: Any, counts: Counter[str]) -> Iterator[str]:
    """Count what works, and yield what does not."""
    agent, tools = BaseAgent(llm, use_perception=False), {}
    for function in question["function"]:
        name, schema = function["name"], function["parameters"]
        counts["schemas"] += 1
        counts["valid as given"] += Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
        try:
            tools[name] = agent.register_tool(
                name, lambda **arguments: arguments, parameters=schema, description=function["description"]
            )
            counts["registered"] += 1
        except ConfigurationError as error:
            yield f"{name} does not register: {error}"
    if agent.run("Hello")["success"]:
        for sent in server.requests[-1].get("tools", ()):
            Draft202012Validator.check_schema(sent["function"]["parameters"])
        counts["valid on the wire"] += sum(each["name"] in tools for each in question["function"])
    else:
        yield f"refused on the wire: {server.refused.pop()}"
    for name, accepted in (pair for answer in question["ground_truth"] for pair in answer.items()):
        for arguments in right_calls(
            accepted, tools[name].parameters.get("required", []) if name in tools else []
        ):
            server.script(Reply(calls=[(wire_name(name), arguments)]))
            observation = agent.run("Go ahead")["steps"][0]["observation"]
            counts["right calls"] += 1
            counts["accepted"] += observation["success"]
            counts["unchanged"] += observation["result"] == arguments
            if not observation["success"]:
                yield observation["error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    files = sorted((parser.parse_args().data / "bfcl").glob("*.jsonl"))
    if not files:
        parser.error("There are no bfcl/*.jsonl files in that folder.")
    with ModelServer(default="OK.") as server:
        llm = build_llm("qwen-plus", base_url=server.url)
        for path in files:
            counts: Counter[str] = Counter()
            for question in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
                for problem in dict.fromkeys(check(question, server, llm, counts)):
                    print(f"  {question['id']}: {problem[:240]}")
                server.requests.clear()
            print(f"{path.stem}: " + ", ".join(f"{count} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    main()
