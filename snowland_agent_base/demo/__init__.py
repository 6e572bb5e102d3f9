"""A small shop and its agent: what `snowland demo` shows, and what `chat` and `serve` use by default."""

from .agent import ShopAgent, build_agent, build_served_agent
from .shop import Shop, ShopError

__all__ = ["Shop", "ShopAgent", "ShopError", "build_agent", "build_served_agent"]
