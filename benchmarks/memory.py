"""Memory: how well it recalls on LoCoMo (Maharana et al. 2024), and how fast beside Chroma's own query.

python benchmarks/memory.py recall --data DIR [--embedding local:sentence-transformers/all-MiniLM-L6-v2]
python benchmarks/memory.py speed --data DIR [--users 100 1000]
"""

import argparse
import json
import statistics
import tempfile
import time
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from snowland_agent_base.memory import VectorMemory
from snowland_agent_base.retrieval import WordIndex, best, fuse, terms, unit_vectors

PER_USER = 200
DIMENSIONS = 384


def read(data, name):
    return [json.loads(line) for line in (data / "locomo" / name).read_text("utf-8").splitlines()]


def said(turn):
    return f"{turn['speaker']}: {turn['text']}"


class Precomputed:
    """A model whose vectors for known texts are worked out once, in batches."""

    def __init__(self, model, texts):
        self.model, self.known = model, dict(zip(texts, model.embed_documents(texts), strict=True))

    def embed_query(self, text):
        return self.known.get(text) or self.model.embed_query(text)

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


class RandomVectors:
    """Next to free, so that the timings leave embedding aside."""

    table = np.random.default_rng(0).normal(size=(4096, DIMENSIONS)).astype("float32")

    def embed_query(self, text):
        key = zlib.crc32(text.encode())
        return self.table[key % 4096] + self.table[key // 4096 % 4096]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def baselines(texts, embedding):
    """Plain rankings of one conversation, as a function from a question to each method's top ten."""
    index = WordIndex(map(terms, texts))
    vectors = unit_vectors(embedding.embed_documents(texts)) if embedding else None

    def rank(question):
        scores = {"BM25": index.scores(terms(question))}
        if embedding:
            similarities = vectors @ unit_vectors(embedding.embed_query(question))
            scores = {"vectors": similarities, "both, as z-scores": fuse(scores["BM25"], similarities, 0.5)}
        name, last = list(scores.items())[-1]
        around = np.pad(last, 1)
        scores[f"{name}, plus half the better neighbour"] = last + np.maximum(around[:-2], around[2:]) / 2
        return {method: [texts[at] for at in best(values, 10)] for method, values in scores.items()}

    return rank


def recall(turns, questions, embedding):
    memory, shares = VectorMemory(embedding), defaultdict(list)
    for conversation in sorted({turn["conv"] for turn in turns}):
        text_of = {turn["id"]: said(turn) for turn in turns if turn["conv"] == conversation}
        for text in text_of.values():
            memory.add(text, user_id=conversation)
        rank = baselines(list(text_of.values()), embedding)
        for question in (question for question in questions if question["conv"] == conversation):
            found = rank(question["question"])
            found["VectorMemory"] = memory.search(question["question"], 10, user_id=conversation)
            for method, texts in found.items():
                shares[method].append(np.mean([text_of.get(key) in texts for key in question["evidence"]]))
    print(f"\nRecall@10 on {len(questions)} questions, {'with the model' if embedding else 'by words'}")
    for method, values in shares.items():
        print(f"  {100 * np.mean(values):5.1f}  {method}")


def memories_of(user, turns):
    return [f"{said(turns[(user * PER_USER + n) % len(turns)])} ({user}-{n})" for n in range(PER_USER)]


def median_ms(search, users, questions):
    times = []
    for user in users:
        start = time.process_time()
        found = search(questions[user % len(questions)]["question"], str(user))
        times.append(time.process_time() - start)
        assert found
    return 1000 * statistics.median(times)


def chroma_query_ms(turns, questions, folder):
    import chromadb

    embedding = RandomVectors()
    with chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False)) as client:
        collection = client.create_collection("baseline", embedding_function=None)
        for user in range(100):
            texts, ids = memories_of(user, turns), [f"{user}-{n}" for n in range(PER_USER)]
            collection.add(ids, embedding.embed_documents(texts), [{"user": str(user)}] * PER_USER, texts)

        def search(query, user):
            return collection.query([embedding.embed_query(query)], where={"user": user}, n_results=4)

        return median_ms(search, range(100), questions)


def speed(turns, questions, sizes):
    with tempfile.TemporaryDirectory() as folder:
        baseline = chroma_query_ms(turns, questions, f"{folder}/baseline")
        print(f"Median CPU time. Chroma's filtered query among 20,000: {baseline:.2f} ms", flush=True)
        memory, filled = VectorMemory(RandomVectors(), f"{folder}/memory"), 0
        for users in sorted(sizes):
            for user in range(filled, users):
                memory.add(memories_of(user, turns), user_id=str(user))
            filled = users
            memory.close()  # Empties the cache, as a restart would.
            for visit in ("first", "second"):
                sample = range(0, users, max(users // 100, 1))
                took = median_ms(lambda query, user: memory.search(query, user_id=user), sample, questions)
                label = f"{users * PER_USER:,} memories of {users:,} users, a user's {visit} search"
                print(f"{label}: {took:.2f} ms, {took / baseline:.2f} of that", flush=True)
        memory.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["recall", "speed"], help="both if left out")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds locomo/")
    parser.add_argument("--embedding", help="a model, as build_embedding names it")
    parser.add_argument("--users", type=int, nargs="+", default=[100, 1000], help=f"of {PER_USER} memories")
    options = parser.parse_args()
    turns, questions = read(options.data, "turns.jsonl"), read(options.data, "questions.jsonl")
    if options.part != "speed":
        recall(turns, questions, None)
        if options.embedding:
            from snowland_agent_base.llm import build_embedding

            texts = [*map(said, turns), *(question["question"] for question in questions)]
            recall(turns, questions, Precomputed(build_embedding(options.embedding), texts))
    if options.part != "recall":
        speed(turns, questions, options.users)


if __name__ == "__main__":
    main()
