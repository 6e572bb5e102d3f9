"""Work out the refund for part of an order, sharing its discount and tax among the units by price.

However the units are split among returns, their refunds add up to exactly what was paid for them all.
"""

import argparse
import json
import re


def cents(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12})(?:\.(\d{1,2}))?", text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount; write it like 1250 or 19.99")
    return int(found[1]) * 100 + int((found[2] or "").ljust(2, "0"))


def money(amount: int) -> str:
    return f"{amount // 100}.{amount % 100:02d}"


def shares(total: int, prices: list[int]) -> list[int]:
    """Split `total` by price. The cents left by rounding down go to the largest remainders."""
    parts = [divmod(total * price, sum(prices)) for price in prices]
    left = total - sum(share for share, _ in parts)
    favoured = sorted(range(len(parts)), key=lambda unit: -parts[unit][1])[:left]
    return [share + (unit in favoured) for unit, (share, _) in enumerate(parts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--item", type=cents, action="append", required=True, help="one unit's price")
    parser.add_argument("--discount", type=cents, default=0, help="taken off the whole order")
    parser.add_argument("--tax", type=cents, default=0, help="added to the whole order, at one rate")
    parser.add_argument("--return", type=int, action="append", required=True, dest="units", help="from 1")
    options = parser.parse_args()
    prices, units = options.item, options.units
    if not sum(prices) or options.discount > sum(prices):
        parser.error("the items must cost more than nothing, and no less than the discount")
    if len(set(units)) < len(units) or not all(1 <= unit <= len(prices) for unit in units):
        parser.error(f"--return takes each of 1 to {len(prices)} at most once")
    paid = shares(sum(prices) - options.discount + options.tax, prices)
    refund = sum(paid[unit - 1] for unit in units)
    print(json.dumps({"refund": money(refund), "paid": money(sum(paid)), "by_unit": [*map(money, paid)]}))


if __name__ == "__main__":
    main()
