"""How often the knowledge base's search finds the paragraph that answers a question, in English and Chinese.

    python benchmarks/knowledge.py --data FOLDER [--embedding MODEL]

FOLDER holds `xquad` (Artetxe et al. 2020) as JSON Lines, a paragraph with its questions to a line.
"""

import argparse
import json
import time
from pathlib import Path

from opencc import OpenCC

from snowland_agent_base import KnowledgeBase, build_embedding


def report(name: str, base: KnowledgeBase, questions: list[tuple[str, str]]) -> None:
    started = time.process_time()
    found = [[hit["id"] for hit in base.search(question, top_k=4)] for question, _ in questions]
    milliseconds = (time.process_time() - started) / len(questions) * 1000
    recall = [
        sum(wanted in ids[:top] for (_, wanted), ids in zip(questions, found, strict=True)) / len(questions)
        for top in (1, 4)
    ]
    shares = f"first {recall[0]:.1%}  top 4 {recall[1]:.1%}"
    print(f"{name:24} {len(questions)} questions  {shares}  {milliseconds:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--embedding", help="a name for build_embedding, such as local:MODEL")
    options = parser.parse_args()
    embedding = build_embedding(options.embedding) if options.embedding else None
    for language in ("en", "zh"):
        lines = (options.data / "xquad" / f"{language}.jsonl").read_text(encoding="utf-8").splitlines()
        paragraphs = {str(number): json.loads(line) for number, line in enumerate(lines)}
        base = KnowledgeBase(embedding)
        base.add_documents([{"id": key, "text": each["text"]} for key, each in paragraphs.items()])
        questions = [(q["question"], key) for key, each in paragraphs.items() for q in each["questions"]]
        report(language, base, questions)
        if language == "zh":
            convert = OpenCC("s2tw").convert
            report("zh, asked in traditional", base, [(convert(text), key) for text, key in questions])


if __name__ == "__main__":
    main()
