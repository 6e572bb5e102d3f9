"""An agent's settings, as an admin may read and change them."""

from urllib.parse import urlsplit

from ....agent import BaseAgent
from ....core.plain import JsonObject, plain
from ...errors import Refusal

MASK = "********"
# Each setting that can change: the part of the agent that has it, and its name there.
_SETTINGS = {
    "max_steps": (None, "max_steps"),
    "approval_ttl": (None, "approval_ttl"),
    "system_prompt": ("decision", "system_prompt"),
    "fallback_answer": ("decision", "fallback_answer"),
    "tool_timeout": ("executor", "timeout"),
    "tool_max_retries": ("executor", "max_retries"),
}
_MODEL_SETTINGS = ("model", "model_name", "temperature", "max_tokens", "timeout", "max_retries")


def _places(agent: BaseAgent) -> dict[str, tuple[object, str]]:
    places = {key: (getattr(agent, part) if part else agent, name) for key, (part, name) in _SETTINGS.items()}
    return {key: place for key, place in places.items() if hasattr(*place)}


def read(agent: BaseAgent) -> JsonObject:
    return {key: plain(getattr(*place)) for key, place in _places(agent).items()} | {
        "name": agent.name,
        "approval_tools": sorted(agent.approval_tools),
        "skills": list(agent.skills.names),
        "perception": agent.perception is not None,
        "memory": agent.memory is not None,
        "llm": None if agent.llm is None else _model(agent.llm),
    }


def _model(llm: object) -> JsonObject:
    """Only fields that are known to be harmless: a provider may keep its key under any name."""
    values = {name: getattr(llm, name, None) for name in _MODEL_SETTINGS}
    shown = {name: value for name, value in values.items() if isinstance(value, str | int | float)}
    if isinstance(url := getattr(llm, "base_url", None), str):
        parts = urlsplit(url)
        shown["base_url"] = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    keys = (name for name, value in getattr(llm, "__dict__", {}).items() if "api_key" in name and value)
    return {"class": type(llm).__name__, **plain(shown), **dict.fromkeys(keys, MASK)}


def update(agent: BaseAgent, changes: JsonObject) -> None:
    places = _places(agent)
    for key in changes.keys() - places.keys():
        raise Refusal(422, "invalid", f"`{key}`: This agent has no such setting.")
    for key, value in changes.items():
        setattr(*places[key], plain(value))
    if "system_prompt" in changes:
        agent.clear_caches("answers")
