"""The shop's agent."""

from .agent import ShopAgent, build_agent

__all__ = ["ShopAgent", "build_agent"]
