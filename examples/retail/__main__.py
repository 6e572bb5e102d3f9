"""Fill the shop's database: python -m examples.retail --data DIR"""

import argparse
import sys
from pathlib import Path

from snowland_agent_base import SnowlandError

from .agent import home
from .loading import read_shop
from .shop import Shop

parser = argparse.ArgumentParser(prog="python -m examples.retail", description="Fill the shop's database.")
parser.add_argument("--data", type=Path, required=True, help="holds users.json, orders.json, products.json")
try:
    tables = read_shop(parser.parse_args().data)
    if not Shop(home() / "shop.db").fill(tables):
        sys.exit(f"{home()} holds a shop already. Remove that folder, or name another in RETAIL_HOME.")
except SnowlandError as error:
    sys.exit(str(error))
print(f"{home()} now holds", ", ".join(f"{len(records):,} {kind}" for kind, records in tables.items()))
print("Next: snowland chat examples.retail:build_agent")
