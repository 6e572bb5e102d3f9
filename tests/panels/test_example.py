import re
import runpy
from pathlib import Path

from tests.support.model_server import ModelServer, call


def test_the_dashboard_follows_the_price(monkeypatch, capsys):
    columns = [{"title": "Symbol", "expr": "symbol"}, {"title": "[/Value]", "expr": "price * shares"}]
    create = call("create_panel", title="Holdings", tool="get_holdings", columns=columns)
    with ModelServer(create, "Added.") as server:
        monkeypatch.setenv("SNOWLAND_MODEL", "test")
        monkeypatch.setenv("SNOWLAND_BASE_URL", server.url)
        runpy.run_path(str(Path(__file__).parents[2] / "examples/dashboard.py"), run_name="__main__")
    shown = capsys.readouterr().out
    assert re.findall(r"ACME +\W +([\d.]+)", shown) == ["500.0", "600.0"]
    assert "[/Value]" in shown and "Panels of bob: 0" in shown and "price_changed" in shown
