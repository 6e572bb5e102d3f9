"""The tasks, and what they come to when their calls are made directly, with no agent."""

import json
from typing import NamedTuple

from examples.retail.account import CUSTOMER
from examples.retail.changes import Changes
from snowland_agent_base import InputError, ToolContext, ToolError
from snowland_agent_base.core.files import read_text
from snowland_agent_base.core.plain import new_id


class Task(NamedTuple):
    name: str  # Also its thread, its guest's user id and its view of the shop.
    customer: str
    instruction: str
    calls: list  # Each is [tool, arguments].


def is_write(name):
    return hasattr(Changes, name)


def read_tasks(folder):
    tasks = []
    for path in sorted(folder.glob("tasks_*.jsonl")):
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                try:
                    task = json.loads(line)
                    calls = [[action["name"], action["kwargs"]] for action in task["actions"]]
                    name = f"{path.stem.removeprefix('tasks_')}-{number}"
                    tasks.append(Task(name, task["user_id"], task["instruction"], calls))
                except (ValueError, KeyError, TypeError) as error:
                    raise InputError(f"{path}, line {number} is not a task: {error!r}") from None
    if not tasks:
        raise InputError(f"{folder} has no tasks in a file named tasks_*.jsonl.")
    return tasks


def call_directly(shop, task, without=()):
    """Make a task's writes in a new view. Returns what they changed, and whether each was accepted."""
    view, accepted = new_id(), {}
    for index, (name, arguments) in enumerate(task.calls):
        if is_write(name) and index not in without:
            call = ToolContext(view, task.name, {}, new_id(), {CUSTOMER: task.customer})
            try:
                getattr(Changes(shop.writing), name)(**arguments, call=call)
                accepted[index] = True
            except ToolError:
                accepted[index] = False
    return shop.contents(view), accepted


def schema_differences(path, tools):
    """Where our tools' names, parameters, types or choices differ from those of a tools.json."""

    def outline(parameters):
        return sorted(parameters.get("required", ())), {
            name: (each.get("type"), each.get("items"), each.get("enum"))
            for name, each in parameters["properties"].items()
        }

    given = {each["function"]["name"]: each["function"] for each in json.loads(read_text(path))}
    ours = {each["name"]: outline(each["parameters"]) for each in tools}
    return [name for name, each in given.items() if ours.get(name) != outline(each["parameters"])]
