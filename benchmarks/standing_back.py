"""How often a shortcut for one request answers a turn that holds several, and a turn that holds one.

    python benchmarks/standing_back.py --data FOLDER

FOLDER holds `intent/crosswoz` (Zhu et al. 2020), with `turns.jsonl` and `train.jsonl`.
"""

import argparse
import json
from pathlib import Path

from snowland_agent_base import BaseAgent, PerceptionLayer, Scenario

KEYWORDS = {
    "phone": ["电话"],
    "address": ["地址"],
    "rating": ["评分是多少", "评分怎么样", "评分多少"],
    "hours": ["营业时间"],
    "price": ["门票", "票价", "价格"],
    "nearby": ["周边", "附近", "周围"],
    "search": ["推荐", "找一"],
    "taxi": ["车型", "车牌"],
}


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def report(name: str, layer: PerceptionLayer, scenarios: list[Scenario], turns: list[dict]) -> None:
    agent = BaseAgent(None, perception=layer)
    agent.add_rule(scenarios)
    names = {scenario.name for scenario in scenarios}
    for kind, several in (("several requests", True), ("one request", False)):
        texts = [t["text"] for t in turns if t["requests"] and (len(set(t["requests"])) > 1) == several]
        triggered = sum(layer.classify_intent(text) in names for text in texts)
        answered = sum(agent.run(text)["route"] == "scenario" for text in texts)
        print(
            f"{name:9} {len(texts):5} turns with {kind:17} "
            f"triggered {triggered / len(texts):6.1%}   answered {answered / len(texts):6.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "intent" / "crosswoz"
    examples = rows(folder / "train.jsonl")
    trained_on = {example["text"] for example in examples}
    turns = [turn for turn in rows(folder / "turns.jsonl") if turn["text"] not in trained_on]

    by_keywords = [Scenario(name, keywords=words, answer="好的。") for name, words in KEYWORDS.items()]
    report("keywords", PerceptionLayer(False, intent_keywords=KEYWORDS), by_keywords, turns)
    layer = PerceptionLayer(False, intents=folder / "train.jsonl")
    by_intent = [Scenario(name, intent=name, answer="好的。") for name in layer.intent_names]
    report("learned", layer, by_intent, turns)


if __name__ == "__main__":
    main()
