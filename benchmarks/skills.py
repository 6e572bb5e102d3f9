"""Skills on public data: faithful loading, finding, activating and speed, each beside a baseline.

python benchmarks/skills.py --data DIR [--embedding sentence-transformers/all-MiniLM-L6-v2]
"""

import argparse
import json
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import yaml

from snowland_agent_base.retrieval import WordIndex, best, terms, unit_vectors
from snowland_agent_base.skills import Skill, SkillRegistry

SMALL_TALK_INTENTS = """
    are_you_a_bot do_you_have_pets fun_fact goodbye greeting how_old_are_you maybe meaning_of_life no
    tell_joke thank_you what_are_your_hobbies what_can_i_ask_you what_is_your_name where_are_you_from
    who_do_you_work_for who_made_you yes
"""
# Model-written, after the method was fixed.
CHAT = """
    hey, how's it going?|morning!|long time no see|lol that's hilarious|never mind|hold on a sec
    are you still there?|what a lovely day|I'm bored|I couldn't sleep last night|you've been a great help
    that makes sense|catch you later|how was your weekend?|do you ever get lonely?|my cat says hi
    ugh, Mondays|happy new year!|no worries at all|sorry, wrong window|just testing|what's on your mind?
    I'm back|have a good one|fair enough|you're very polite|I just had lunch|it's been a rough week
    good point|bless you|what is the time|hmm let me think|sounds like a plan|在吗|哈喽，好久不见|吃了吗
    今天心情不错|你真聪明|没事了，谢谢啊|稍等一下|我先去忙了|你多大了|你是真人吗|周末愉快|好困啊
    哈哈哈笑死我了|嗯嗯，收到|新年快乐|随便问问|你叫什么名字|有点无聊，陪我说说话|刚下班，累死了|没听懂
    行吧|晚点再找你
"""
SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "UTF-8": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "GBK": lambda text: text.encode("gbk", "replace"),
}
missed: list[str] = []


def rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def report(label: str, value: float, baseline: float | None = None, met: bool = True) -> None:
    beside = "" if baseline is None else f"  baseline {baseline:6.1f}"
    print(f"{label:<58}{value:8.2f}{beside}{'' if met else '  MISSED'}")
    if not met:
        missed.append(label)


def percent(outcomes: Sequence[object]) -> float:
    return 100 * sum(map(bool, outcomes)) / len(outcomes)


def write(folder: Path, data: bytes) -> None:
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_bytes(data)


def described(text: str) -> str:
    return str(yaml.safe_load(text[4 : text.index("\n---", 3)])["description"]).strip()


def loading(files: list[dict[str, Any]]) -> None:
    """The reference is PyYAML on the clean text. GBK lacks some characters, which are saved as `?`."""
    for form, save in SAVED_AS.items():
        right = []
        for file in files:
            meant = described(save(file["text"]).decode("gbk") if form == "GBK" else file["text"])
            with tempfile.TemporaryDirectory() as root:
                write(Path(root, file["folder"]), save(file["text"]))
                right.append([skill.description for skill in SkillRegistry().load_directory(root)] == [meant])
        report(f"Descriptions read as meant, {form}, % of {len(files)}", percent(right), met=all(right))


def registry_of(skills: Sequence[Skill], embedding: Any = None) -> SkillRegistry:
    registry = SkillRegistry(embedding)
    for skill in skills:
        registry.register(skill, overwrite=True)
    return registry


def small_talk(registry: SkillRegistry, talk: dict[str, list[str]], label: str, limit: float = 100) -> None:
    """The baseline activates any skill that shares a stemmed word with the message."""
    known = {term for skill in registry for term in terms(f"{skill.name} {skill.description}")}
    for source, texts in talk.items():
        share = percent([registry.match(text) for text in texts])
        baseline = percent([known.intersection(terms(text)) for text in texts])
        report(f"{label}: {source} activates, % of {len(texts)}", share, baseline, share <= limit)


def finding(registry: SkillRegistry, queries: list[dict[str, Any]], baseline: list[Any], goal: float) -> None:
    """`baseline` holds, for each query, a score for each skill."""
    label, names = "By words" if registry.embedding is None else "With vectors", registry.names

    def recall(found: Sequence[Sequence[str]]) -> float:
        pairs = zip(found, queries, strict=True)
        return 100 * statistics.fmean(len({*got} & {*q["gold"]}) / len(q["gold"]) for got, q in pairs)

    ours = recall([[skill.name for skill in registry.search(q["query"])] for q in queries])
    theirs = recall([[names[position] for position in best(scores, 5)] for scores in baseline])
    report(f"{label}: ToolE recall@5", ours, theirs, ours >= goal)
    matches = [[skill.name for skill in registry.match(q["query"])] for q in queries]
    report(f"{label}: the right skill activates, %", recall(matches), met=recall(matches) >= 40)
    report(f"{label}: skills activated per query", statistics.fmean(map(len, matches)))


class Remembered:
    """Embeds each text once, in batches, so that the benchmark does not wait on single queries."""

    def __init__(self, model: str) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(model)
        self.vectors: dict[str, Any] = {}

    def embed_documents(self, texts: list[str]) -> list[Any]:
        if new := [text for text in texts if text not in self.vectors]:
            self.vectors |= dict(zip(new, self.model.encode(new), strict=True))
        return [self.vectors[text] for text in texts]

    def embed_query(self, text: str) -> Any:
        return self.embed_documents([text])[0]


def speed(files: list[dict[str, Any]], queries: list[str]) -> None:
    """CPU time, for real files under new names. Loading includes the index, which the first match builds."""
    with tempfile.TemporaryDirectory() as root:
        for number, file in enumerate(islice(cycle(files), 1000)):
            text = (
                file["text"].replace("name: ", f"name: n{number}-", 1).replace(f'n{number}-"', f'"n{number}-')
            )
            write(Path(root, f"n{number}-{file['folder']}"), text.encode())
        registry, start = SkillRegistry(), time.process_time()
        registry.load_directory(root)
        registry.match("warm up")
        took = time.process_time() - start
    report(f"Load and index {len(registry):,} skills, s", took, met=took <= 2 and len(registry) == 1000)
    start = time.process_time()
    for query in queries:
        registry.match(query)
    each = 1000 * (time.process_time() - start) / len(queries)
    report("Match among them, ms", each, met=each <= 2)


def real_skills(files: list[dict[str, Any]]) -> SkillRegistry:
    return registry_of([Skill(file["folder"], described(file["text"])) for file in files])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds skills/, toole/ and intent/")
    parser.add_argument("--embedding", help="a sentence-transformers model")
    options = parser.parse_args()
    logging.getLogger("snowland").setLevel(logging.ERROR)
    files, queries = rows(options.data / "skills/skills.jsonl"), rows(options.data / "toole/queries.jsonl")
    skills = [Skill(row["name"], row["description"]) for row in rows(options.data / "toole/tools.jsonl")]
    texts, summaries = [q["query"] for q in queries], [f"{s.name} {s.description}" for s in skills]
    clinc = rows(options.data / "intent/clinc150/dev.jsonl")
    talk = {
        "CLINC150 small talk": [row["text"] for row in clinc if row["intent"] in SMALL_TALK_INTENTS.split()],
        "our small talk": [text.strip() for line in CHAT.strip().splitlines() for text in line.split("|")],
    }
    speed(files, texts)
    loading(files)
    bm25 = WordIndex(map(terms, summaries))
    finding(registry_of(skills), queries, [bm25.scores(terms(text)) for text in texts], goal=62)
    small_talk(registry_of(skills), talk, "By words", limit=5)
    small_talk(real_skills(files), talk, "Real skills")
    if options.embedding:
        model = Remembered(options.embedding)
        cosines = (
            unit_vectors(model.embed_documents(texts)) @ unit_vectors(model.embed_documents(summaries)).T
        )
        finding(registry_of(skills, model), queries, list(cosines), goal=78)
        small_talk(registry_of(skills, model), talk, "With vectors")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
