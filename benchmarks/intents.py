"""Learned intents on BANKING77, CLINC150 and CrossWOZ, beside the usual scikit-learn baselines.

python benchmarks/intents.py --data DIR [--embedding local:sentence-transformers/all-MiniLM-L6-v2]
"""

import argparse
import time
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from snowland_agent_base.perception import PerceptionLayer
from snowland_agent_base.perception.evaluation import Evaluation, by_intent
from snowland_agent_base.perception.examples import read_examples


class Remembered:
    """Embeds each text once, and in batches, since the runs share their texts."""

    def __init__(self, embedding):
        self.embedding, self.vectors = embedding, {}

    def embed_documents(self, texts):
        if new := sorted(set(texts) - self.vectors.keys(), key=len):
            self.vectors.update(zip(new, self.embedding.embed_documents(new), strict=True))
        return [self.vectors[text] for text in texts]


def baseline(embedding, chinese):
    if embedding:
        return make_pipeline(
            FunctionTransformer(embedding.embed_documents), LogisticRegression(C=10, max_iter=500)
        )
    features = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    if not chinese:
        features = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
        )
    return make_pipeline(features, LinearSVC(tol=0.01, random_state=0))


def measure(name, train, test, strays, embedding):
    if embedding:
        embedding.embed_documents([example.text for example in train + test + strays])
    started = time.process_time()
    layer = PerceptionLayer(intents=by_intent(train), embedding=embedding)
    trained = time.process_time()
    inside = Evaluation(layer, test)
    each = (time.process_time() - trained) / len(test)
    _, coverage, precision = inside.reached() or (0, 0, 0)
    row = [name, f"{len(train):,}", f"{inside.accuracy:.1%}"]
    usual = baseline(embedding, name == "crosswoz").fit(*zip(*train, strict=True))
    row.append(f"{usual.score(*zip(*test, strict=True)):.1%}")
    row.append(f"{precision:.1%} at {coverage:.1%}")
    if strays:
        accepted = Evaluation(layer, strays).reached()
        answered = 0.8 * coverage + 0.2 * (accepted.coverage if accepted else 0)
        row.append(f"{0.8 * coverage * precision / answered:.1%} at {answered:.1%}")
    else:
        row.append("")
    print("|", " | ".join([*row, f"{trained - started:.0f} s", f"{each * 1000:.2f} ms"]), "|", flush=True)


def main(data, embedding, only):
    folder = data / "intent"
    # CLINC150's out-of-scope messages serve both English sets. The layer never learns from them.
    strays = [
        example
        for part in ("dev", "train_oos")
        for example in read_examples(folder / "clinc150" / f"{part}.jsonl")
        if example.intent == "unknown"
    ]
    print("| Data | Examples | Accuracy | Baseline | Asked for 98% | Fifth out of scope | Train | Message |")
    print("|---" * 8 + "|")
    for name in ("banking77", "clinc150") if embedding else ("banking77", "clinc150", "crosswoz"):
        test = [e for e in read_examples(folder / name / "dev.jsonl") if e.intent != "unknown"]
        for part in ("train", "train10"):
            if only and f"{name}/{part}" not in only:
                continue
            train = read_examples(folder / name / f"{part}.jsonl")
            measure(name, train, test, [] if name == "crosswoz" else strays, embedding)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--embedding", help="a model name for build_embedding; Chinese is then skipped")
    parser.add_argument("--only", nargs="+", metavar="SET/PART", help="such as banking77/train10")
    arguments = parser.parse_args()
    if arguments.embedding:
        from snowland_agent_base.llm import build_embedding

        main(arguments.data, Remembered(build_embedding(arguments.embedding)), arguments.only)
    else:
        main(arguments.data, None, arguments.only)
