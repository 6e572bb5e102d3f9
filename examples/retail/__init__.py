"""A shop's service agent: sixteen tools, its policy as skills, and every write behind a yes and an approval.

snowland chat examples.retail:build_agent
"""

from .agent import RetailAgent, build_agent
from .shop import Shop

__all__ = ["RetailAgent", "Shop", "build_agent"]
