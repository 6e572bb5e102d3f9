"""A flow's shape: which nodes there are, and where each action leads."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Protocol

from ..core.errors import ConfigurationError
from ..core.text import storable

MAX_NODES = 1000
MAX_NAME_CHARACTERS = 200
DEFAULT = "default"
ERROR = "error"
REJECTED = "rejected"
# The flow itself takes these for a node. Any other action is a branch that the node names.
OUTCOMES = frozenset((DEFAULT, ERROR, REJECTED))

Edges = Mapping[str, str | Mapping[str, str | None] | None]


class Drawable(Protocol):
    def mermaid_lines(self, prefix: str) -> list[str]: ...


def named(nodes: object) -> dict[str, object]:
    """The nodes by name: a mapping's keys, or else their own names."""
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        raise ConfigurationError(f"A flow's nodes are a list or a dict; got {type(nodes).__name__}.")
    found: dict[str, object] = {}
    for name, node in nodes.items() if isinstance(nodes, Mapping) else ((_own_name(n), n) for n in nodes):
        _check_name(name, "A node's name")
        if name in found:
            raise ConfigurationError(f"Two nodes are named {name!r}; give the nodes as a dict.")
        found[name] = node
        if len(found) > MAX_NODES:
            raise ConfigurationError(f"A flow has at most {MAX_NODES:,} nodes.")
    if not found:
        raise ConfigurationError("A flow needs at least one node.")
    return found


def _own_name(node: object) -> str:
    name = getattr(node, "name", None) or getattr(node, "__name__", "<lambda>")
    if name == "<lambda>":
        raise ConfigurationError(f"{node!r:.100} has no name; give the nodes as a dict.")
    return str(name)


def _check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_CHARACTERS or storable(name) != name:
        raise ConfigurationError(f"{what} is text of 1 to {MAX_NAME_CHARACTERS} characters: {name!r:.100}.")


class Chart:
    """Checked when it is made, so that a run can never be led to a node that is not there."""

    def __init__(self, names: list[str], edges: Edges | None, start: str | None) -> None:
        self.edges: dict[str, dict[str, str | None]] = {name: {} for name in names}
        self.start = names[0] if start is None else self.known(start, "`start`")
        if edges is None:
            edges = dict(pairwise(names))
        if not isinstance(edges, Mapping):
            raise ConfigurationError(
                '`edges` is a dict such as {"a": "b", "b": {"again": "a", "done": None}}.'
            )
        for source, given in edges.items():
            self.known(source, "`edges`")
            for action, target in (given if isinstance(given, Mapping) else {DEFAULT: given}).items():
                _check_name(action, f"An action of {source!r}")
                if target is not None:
                    self.known(target, f"The edge from {source!r}")
                self.edges[source][action] = target
        self.branching = {name for name, exits in self.edges.items() if exits.keys() - OUTCOMES}
        self._check_reachable()

    def known(self, name: object, where: str) -> str:
        if not isinstance(name, str) or name not in self.edges:
            raise ConfigurationError(
                f"{where} names {name!r:.100}, but there is no such node. "
                f"The nodes are: {', '.join(self.edges):.1000}."
            )
        return name

    def _check_reachable(self) -> None:
        """A check that a forgotten edge leaves out must not be skipped in silence."""
        reached = {self.start}
        queue = [self.start]
        while queue:
            targets = {target for target in self.edges[queue.pop()].values() if target} - reached
            reached |= targets
            queue += targets
        if lost := [name for name in self.edges if name not in reached]:
            raise ConfigurationError(f"No edge leads from {self.start!r} to {', '.join(map(repr, lost))}.")

    def following(self, name: str, action: str) -> str | None:
        """Where an action leads; None ends the flow. A misspelt branch never takes the default way."""
        exits = self.edges[name]
        if action in exits:
            return exits[action]
        if name in self.branching or (action == REJECTED and exits.get(DEFAULT)):
            raise ConfigurationError(f"It has no edge for the action {action!r:.100}, only {list(exits)}.")
        return exits.get(DEFAULT)

    def mermaid(self, prefix: str, inner: Mapping[str, Drawable]) -> list[str]:
        """The lines of a diagram. `inner` holds the flows among the nodes, which are drawn inside theirs."""
        ids: dict[str | None, str] = {name: f"{prefix}{index}" for index, name in enumerate(self.edges)}
        ids[None] = f"{prefix}end"
        lines = [f'{prefix}start(["start"])']
        arrows = [f"{prefix}start --> {ids[self.start]}"]
        for name, exits in self.edges.items():
            if name in inner:
                body = (f"  {line}" for line in inner[name].mermaid_lines(f"{ids[name]}_"))
                lines += (f'subgraph {ids[name]}["{_escaped(name)}"]', *body, "end")
            else:
                lines.append(f'{ids[name]}["{_escaped(name)}"]')
            for action, target in (exits if name in self.branching else {DEFAULT: None} | exits).items():
                label = "" if action == DEFAULT else f'|"{_escaped(action)}"|'
                arrows.append(f"{ids[name]} -->{label} {ids[target]}")
        if any(arrow.endswith(f" {ids[None]}") for arrow in arrows):
            lines.append(f'{ids[None]}(["end"])')
        return lines + arrows


def _escaped(label: str) -> str:
    """Mermaid reads quotes, HTML, Markdown and its own directives in a label; an entity is only text."""
    return "".join(c if c.isalnum() or c in " _-." else f"#{ord(c)};" for c in label)
