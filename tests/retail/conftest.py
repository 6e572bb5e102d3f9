import shutil
from pathlib import Path

import pytest

from benchmarks.retail.workers import view_of
from examples.retail import Shop
from examples.retail.loading import read_shop

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "examples/retail/sample"


@pytest.fixture
def data(tmp_path):
    """The sample shop with its tasks, as `--data` takes them."""
    folder = shutil.copytree(SAMPLE, tmp_path / "data")
    shutil.copy(Path(__file__).with_name("tasks_sample.jsonl"), folder)
    return folder


@pytest.fixture
def shop(tmp_path):
    """Each user id has a view of its own."""
    shop = Shop(tmp_path / "shop.db", view_of)
    shop.fill(read_shop(SAMPLE))
    return shop
