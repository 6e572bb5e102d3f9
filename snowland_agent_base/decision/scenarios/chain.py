"""A scenario's tool calls."""

from collections.abc import Collection, Mapping
from typing import Any

from ...core.plain import plain
from ...tools import Tool
from .definition import Place
from .slots import BUILT_IN_NAMES
from .templates import Template, filled, names_in, parsed


class Step:
    """With no `tool_input`, each parameter of the tool takes the slot or earlier result of its name."""

    def __init__(self, given: object, names: Collection[str], place: Place) -> None:
        if isinstance(given, tuple) and len(given) == 2:
            given = {"tool": given[0], "tool_input": given[1]}
        fields = place.fields(
            given if isinstance(given, Mapping) else {"tool": given}, "tool", "tool_input", "name"
        )
        tool = fields.get("tool")
        if tool is None:
            raise place.error("a step needs a `tool`.")
        self.tool = (place / "tool").text(getattr(tool, "name", None) or getattr(tool, "__name__", tool))
        self.name = (place / "name").name(fields["name"]) if "name" in fields else self.tool
        if self.name in names:
            raise place.error(
                f"{self.name!r} already names a slot or a result; give this step another `name`."
            )
        self.place = place
        self._names = [name for name in names if name not in BUILT_IN_NAMES]
        self._input = fields.get("tool_input")
        if isinstance(self._input, Mapping):
            self._input = parsed(self._input, names, place / "tool_input")
        elif not (self._input is None or callable(self._input)):
            raise (place / "tool_input").error("expected a mapping of the tool's arguments.")

    def check(self, tools: Mapping[str, Tool]) -> None:
        if self.tool not in tools:
            raise (self.place / "tool").unknown("tool", self.tool, tools)
        if callable(self._input):
            return
        schema = tools[self.tool].parameters
        place = self.place / "tool_input"
        known = schema.get("properties") or {}
        given = self._input or self._matching(tools[self.tool])
        for name in given if known and not schema.get("additionalProperties") else ():
            if name not in known:
                raise (place / name).unknown(f"parameter of {self.tool} named", name, known)
        for name in schema.get("required", ()):
            if name not in given:
                raise place.error(f"{self.tool} needs {name!r}, which no slot or `tool_input` gives.")

    def _matching(self, tool: Tool) -> list[str]:
        properties = tool.parameters.get("properties", ()) if self._input is None else ()
        return [name for name in self._names if name in properties]

    def arguments(self, tool: Tool, values: Mapping[str, Any]) -> object:
        if callable(self._input):
            return self._input(plain(values))
        if self._input is None:
            return {name: values[name] for name in self._matching(tool) if values[name] is not None}
        return filled(self._input, values)

    def source_of(self, parameter: str) -> str | None:
        """The name whose value this argument is, if it is exactly one."""
        if self._input is None:
            return parameter
        template = None if callable(self._input) else self._input.get(parameter)
        whole = template.whole if isinstance(template, Template) else None
        return whole[0] if whole and len(whole) == 1 else None

    def may_use(self, name: str, tool: Tool) -> bool:
        return callable(self._input) or name in names_in(self._input) or name in self._matching(tool)


def read_steps(given: object, names: Collection[str], place: Place) -> list[Step]:
    steps: list[Step] = []
    for at, item in place.items(given):
        steps.append(Step(item, [*names, *(step.name for step in steps)], at))
    return steps
