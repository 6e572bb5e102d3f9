"""How often the built-in entities AMOUNT and DAY are right, left to a question, or wrong.

    python benchmarks/amounts.py --data FOLDER [--show]

FOLDER holds `nlupp` (Casanueva et al. 2022) and `recognizers` (Microsoft's Recognizers-Text) as JSON Lines.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from snowland_agent_base import PerceptionLayer

NLUPP_TODAY = date(2022, 3, 15)
HUNDREDTHS = ("Cent", "Penny", "Pence", "Fen")


class Case(NamedTuple):
    text: str
    expected: list[set[object]]  # For each labelled value, the readings that its label allows.
    today: date | None = None


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def nlupp_amounts(data: Path) -> Iterator[Case]:
    for row in rows(data / "nlupp" / "banking.jsonl"):
        slot = row["slots"].get("amount_of_money")
        yield Case(row["text"], [{Decimal(str(slot["value"]["amount"]))}] if slot else [])


def recognizers_amounts(data: Path) -> Iterator[Case]:
    for row in rows(data / "recognizers" / "amounts.jsonl"):
        values = [found["value"] for found in row["found"] if found["value"] and found["value"]["value"]]
        amounts = {Decimal(v["value"]) / (100 if v.get("unit") in HUNDREDTHS else 1) for v in values}
        yield Case(row["text"], [{amount} for amount in amounts])


def nlupp_days(data: Path) -> Iterator[Case]:
    for row in rows(data / "nlupp" / "banking.jsonl"):
        values = [row["slots"].get(name, {}).get("value") for name in ("date", "date_from", "date_to")]
        days = [{date(**value)} for value in values if isinstance(value, dict)]
        if "date_period" not in row["slots"]:
            yield Case(row["text"], days, NLUPP_TODAY)


def recognizers_days(data: Path) -> Iterator[Case]:
    for row in rows(data / "recognizers" / "dates.jsonl"):
        if row["now"] and all(found["type"] == "datetimeV2.date" for found in row["found"]):
            readings = [[each["value"] for each in found["value"]["values"]] for found in row["found"]]
            days = [{date.fromisoformat(day) for day in each if day[0].isdigit()} for each in readings]
            yield Case(row["text"], [each for each in days if each], date.fromisoformat(row["now"][:10]))


def measure(name: str, label: str, cases: list[Case], show: bool) -> None:
    layer = PerceptionLayer(model=False)
    counts: Counter[str] = Counter()
    for text, expected, today in cases:
        entities = [each for each in layer.extract_entities(text, today=today) if each["label"] == label]
        read = Decimal if label == "AMOUNT" else date.fromisoformat
        found = {read(each["value"]) for each in entities}
        # The labels of very long numbers went through floats.
        allowed = {float(v) if label == "AMOUNT" else v for each in expected for v in each}
        wrong = [v for v in found if (float(f"{v:.15g}") if label == "AMOUNT" else v) not in allowed]
        right = len(found) - len(wrong)
        counts.update(labelled=len(expected), right=min(right, len(expected)), wrong=len(wrong))
        if show and (wrong or right < len(expected)):
            print("  WRONG" if wrong else "  none ", text[-110:], entities, expected)
    total = counts["labelled"]
    print(
        f"{label:6} {name:12} {len(cases):5} messages, {total:3} values: "
        f"{counts['right'] / total:.1%} right, {counts['wrong']} wrong or unlabelled"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--show", action="store_true", help="print what was missed")
    options = parser.parse_args()
    measure("nlupp", "AMOUNT", list(nlupp_amounts(options.data)), options.show)
    measure("recognizers", "AMOUNT", list(recognizers_amounts(options.data)), options.show)
    measure("nlupp", "DAY", list(nlupp_days(options.data)), options.show)
    measure("recognizers", "DAY", list(recognizers_days(options.data)), options.show)

    layer = PerceptionLayer(model=False)
    texts = [row["text"] for row in rows(options.data / "nlupp" / "banking.jsonl") if not row["slots"]]
    started = time.process_time()
    for text in texts:
        layer.extract_entities(text)
    print(f"A message with neither: {(time.process_time() - started) / len(texts) * 1e6:.0f} µs of CPU")


if __name__ == "__main__":
    main()
