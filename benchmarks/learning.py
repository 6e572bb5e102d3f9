"""The apprentice on streams of messages, through a real agent whose model is a scripted teacher.

python benchmarks/learning.py --data DIR [--vectors CACHE.npz] [--only noisy few true drift retail watching]
"""

import argparse
import json
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from langchain_core.messages import ToolMessage

from snowland_agent_base import Apprentice, BaseAgent, Tool, build_embedding
from snowland_agent_base.learning.logs import read_logs
from snowland_agent_base.learning.rehearsal import replay, seed
from snowland_agent_base.testing import FakeChatModel, tool_call

MINILM = "local:sentence-transformers/all-MiniLM-L6-v2"


class Remembered:
    """MiniLM, with each text embedded once and kept in a file between runs."""

    def __init__(self, path):
        self.path = path
        self.model = None
        self.vectors = {}
        if path and path.exists():
            saved = np.load(path)
            self.vectors = dict(zip(map(str, saved["texts"]), saved["vectors"], strict=True))

    def embed_documents(self, texts):
        if new := sorted(set(texts) - self.vectors.keys(), key=len):
            self.model = self.model or build_embedding(MINILM)
            self.vectors.update(zip(new, np.array(self.model.embed_documents(new), "f"), strict=True))
        return [self.vectors[text] for text in texts]

    def save(self):
        if self.path and self.model:
            np.savez(self.path, texts=list(self.vectors), vectors=list(self.vectors.values()))


class Case(NamedTuple):
    text: str
    intent: str
    teacher: str


class Outcome(NamedTuple):
    case: Case
    is_learned: bool
    topic: str


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def bank(topics, decide):
    def model(messages):
        is_looked_up = isinstance(messages[-1], ToolMessage)
        return "Here you are." if is_looked_up else tool_call("read_article", topic=decide())

    parameters = {"type": "object", "properties": {"topic": {"enum": topics}}, "required": ["topic"]}
    tool = Tool("read_article", lambda topic: f"All about {topic}.", effect="read", parameters=parameters)
    return BaseAgent(FakeChatModel(model), tools=[tool], use_perception=False)


def stream(cases, embedding, precision, studies_at):
    """It studies at fixed points, in place of the background's, so that a run can be repeated."""
    outcomes = []
    topics = sorted({topic for case in cases for topic in (case.intent, case.teacher)})
    apprentice = Apprentice(precision, embedding, background=False)
    with bank(topics, lambda: cases[len(outcomes)].teacher) as agent:
        agent.add_rule(apprentice)
        for number, case in enumerate(cases, 1):
            result = agent.run(case.text)
            assert not result["degraded"], result["degraded"]
            topic = result["steps"][0]["action"]["tool_input"]["topic"]
            outcomes.append(Outcome(case, result["route"] == "learned", topic))
            if studies_at(number) and number < len(cases):
                apprentice.study()
    return outcomes


def now_and_then(number):
    return number % (100 if number <= 1_000 else 250) == 0


def share(items):
    items = list(items)
    return sum(items) / max(len(items), 1)


def summary(outcomes):
    agreement = share(each.topic == each.case.teacher for each in outcomes if each.is_learned)
    return f"{share(each.is_learned for each in outcomes):.1%} taken at {agreement:.1%}"


def report(name, outcomes):
    last = outcomes[-len(outcomes) // 4 :]
    right = share(each.topic == each.case.intent for each in last)
    teacher = share(each.case.teacher == each.case.intent for each in last)
    print(
        f"{name}: last quarter {summary(last)}, right {right:.1%} (teacher {teacher:.1%}); "
        f"whole stream {summary(outcomes)}",
        flush=True,
    )


def banking(data, count):
    found = rows(data / "intent/banking77/train.jsonl")
    return [Case(row["text"], row["intent"], row["intent"]) for row in random.sample(found, count)]


def answered_by_gpt4(data):
    return [Case(r["text"], r["intent"], r["teacher"]) for r in rows(data / "ocats/banking77_teacher.jsonl")]


def noisy(data, minilm, embeddings):
    """OCaTS has GPT-4's answers to 1,001 messages, so its errors are carried over to others in two ways.

    `by message` gives the answer to the most similar message with the same true intent. `at random` draws
    one of the answers for that intent, so no learner can foresee an error.
    """
    known = answered_by_gpt4(data)
    by_intent = defaultdict(list)
    for case in known:
        by_intent[case.intent].append(case)

    def most_similar(case):
        others = by_intent[case.intent]
        own, *vectors = minilm.embed_documents([case.text, *(other.text for other in others)])
        return others[int(np.argmax(np.array(vectors) @ own))]

    cases = banking(data, 4_000)
    minilm.embed_documents([case.text for case in known + cases])
    teachers = {
        "GPT-4's errors by message": [case._replace(teacher=most_similar(case).teacher) for case in cases],
        "GPT-4's errors at random": [
            case._replace(teacher=random.choice(by_intent[case.intent]).teacher) for case in cases
        ],
        "GPT-4 itself": random.sample(known, len(known)),
    }
    for name, embedding in embeddings.items():
        for teacher, taught in teachers.items():
            report(f"{len(taught):,}, {teacher}, 95%, {name}", stream(taught, embedding, 0.95, now_and_then))


def few(data, minilm, embeddings):
    """One order of GPT-4's 1,001 answers ends with under a hundred decisions, so ten orders are pooled."""
    known = answered_by_gpt4(data)
    minilm.embed_documents([case.text for case in known])
    for name, embedding in embeddings.items():
        pooled = []
        for order in range(10):
            random.seed(order)
            outcomes = stream(random.sample(known, len(known)), embedding, 0.95, now_and_then)
            report(f"1,001, GPT-4 itself, 95%, {name}, seed {order}", outcomes)
            pooled += outcomes[-len(outcomes) // 4 :]
        print(f"All ten last quarters, {name}: {summary(pooled)}", flush=True)


def true(data, minilm, embeddings):
    cases = banking(data, 9_000)
    minilm.embed_documents([case.text for case in cases])
    for name, embedding in embeddings.items():
        report(f"9,000, a true teacher, 98%, {name}", stream(cases, embedding, 0.98, now_and_then))


def drift(data, minilm, embeddings):
    """After 4,000 messages, ten intents each get the article of another of the ten."""
    cases = banking(data, 5_500)
    changed = random.sample(sorted({case.intent for case in cases}), 10)
    moved = dict(zip(changed, changed[1:] + changed[:1], strict=True))
    cases[4_000:] = [case._replace(teacher=moved.get(case.intent, case.intent)) for case in cases[4_000:]]
    outcomes = stream(cases, minilm, 0.95, lambda number: number % (250 if number < 4_000 else 50) == 0)
    print(f"The teacher changes its mind. The 500 before: {summary(outcomes[3_500:4_000])}")
    for start in (*range(0, 500, 100), 500, 1_000):
        end = start + (100 if start < 500 else 500)
        print(f"  {start:,} to {end:,} after: {summary(outcomes[4_000 + start : 4_000 + end])}", flush=True)


def retail(data, minilm, embeddings):
    """Each recorded conversation is replayed to an apprentice that has studied all those before it."""
    tools = []
    for entry in json.loads((data / "tau_retail/tools.json").read_text("utf-8")):
        schema = entry["function"]
        effect = "read" if schema["name"].startswith(("get_", "find_", "list_")) else "write"
        tools.append(Tool(schema["name"], dict, effect=effect, parameters=schema["parameters"]))
    conversations = defaultdict(list)
    for exchange in read_logs(data / "tau_dialogues/retail.jsonl"):
        conversations[exchange.conversation].append(exchange)
    apprentice = Apprentice(background=False)
    verdicts = []
    steps = 0
    with BaseAgent(FakeChatModel(), tools=tools) as agent:
        agent.add_rule(apprentice)
        for exchanges in conversations.values():
            verdicts += [each.verdict for each in replay(agent, exchanges) if each.action]
            for exchange in exchanges:
                steps += len(exchange.rounds) + (exchange.answer is not None)
                seed(agent, apprentice, exchange)
        apprentice.study()
        print(
            f"tau retail: {len(conversations)} conversations, {steps:,} model steps, {len(verdicts)} taken "
            f"({len(verdicts) / steps:.1%}), {verdicts.count('agrees')} of them as the model did"
        )
        for routine in apprentice.routines():
            print(
                f"  {routine['state']}, from {routine['lessons']} lessons: {', then '.join(routine['calls'])}"
            )


def watching(data, minilm, embeddings):
    """CPU time on the request path, for a turn of two instant model calls and one instant tool."""
    cases = banking(data, 3_000)
    topics = sorted({case.intent for case in cases})
    current = []
    agents = {name: bank(topics, lambda: current[-1].teacher) for name in ("alone", "watching", "auditing")}
    agents["watching"].add_rule(Apprentice(background=False))
    agents["auditing"].add_rule(auditor := Apprentice(audit=1, background=False))
    for case in cases[:2_000]:
        current.append(case)
        agents["auditing"].run(case.text)
    started = time.process_time()
    auditor.study()
    studied = time.process_time() - started
    seconds = defaultdict(list)
    for case in cases[2_000:]:
        current.append(case)
        for name, agent in random.sample(list(agents.items()), len(agents)):
            started = time.process_time()
            agent.run(case.text)
            seconds[name].append(time.process_time() - started)
    alone = statistics.median(seconds["alone"])
    print(f"A turn alone: {alone * 1000:.2f} ms")
    print(f"  watching: {statistics.median(seconds['watching']) / alone:.2f} times that")
    print(f"  scoring against 2,000 lessons too: {statistics.median(seconds['auditing']) / alone:.2f} times")
    print(f"Off the request path, storing and studying 2,000 lessons: {studied:.1f} s")


def main():
    parts = {part.__name__: part for part in (noisy, few, true, drift, retail, watching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--vectors", type=Path, help="A file in which to keep MiniLM's vectors.")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--embedding", nargs="+", choices=("MiniLM", "none"), default=("MiniLM", "none"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    minilm = Remembered(options.vectors)
    embeddings = {name: minilm if name == "MiniLM" else None for name in options.embedding}
    for name in options.only:
        random.seed(options.seed)
        parts[name](options.data, minilm, embeddings)
        minilm.save()


if __name__ == "__main__":
    main()
