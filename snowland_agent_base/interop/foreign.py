"""Talking to a graph that someone else built: its input, its answer, and its checkpoints as JSON."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import get_args, get_type_hints

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from ..core.errors import ConfigurationError
from ..core.plain import as_text, plain

_QUESTION_KEYS = ("question", "query", "text", "request", "task", "topic", "prompt", "message")
_ANSWER_KEYS = ("answer", "output", "result", "response")
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")


def input_maker(graph: object, name: str) -> Callable[[str], object]:
    """How text becomes this graph's input."""
    schema = getattr(getattr(graph, "builder", None), "input_schema", str)
    if schema is str:
        return str
    fields = get_type_hints(schema) if getattr(schema, "__annotations__", None) else {"input": str}
    keys = [key for key in ("input", "messages") if key in fields] or [_text_key(fields, name)]
    as_objects = "Message" in str(fields.get("messages"))

    def make(text: str) -> object:
        message = HumanMessage(text) if as_objects else {"role": "user", "content": text}
        return {key: [message] if key == "messages" else text for key in keys}

    return make


def _text_key(fields: Mapping[str, object], name: str) -> str:
    texts = [key for key, kind in fields.items() if kind is str or set(get_args(kind)) == {str, type(None)}]
    found = [key for key in _QUESTION_KEYS if key in texts] or [k for k in texts if k not in _ANSWER_KEYS]
    if len(found) != 1:
        raise ConfigurationError(
            f"The graph {name!r} must take `input`, `messages` or one other text key; "
            f"its keys are: {', '.join(fields)}."
        )
    return found[0]


def answer_of(output: object, question: str) -> str:
    if not isinstance(output, Mapping):
        return as_text(plain(output))
    for key in _ANSWER_KEYS:
        if output.get(key) not in (None, ""):
            return as_text(plain(output[key]))
    if output.get("messages"):
        last = output["messages"][-1]
        if isinstance(last, Mapping | tuple | list):
            last = last.get("content", "") if isinstance(last, Mapping) else last[-1]
        return as_text(plain(str(last.text) if hasattr(last, "text") else last))
    made = {key: value for key, value in plain(output).items() if value != question}
    return as_text(next(iter(made.values())) if len(made) == 1 else made or plain(output))


class ReplayedSaver(InMemorySaver):
    """Notes each write in `log`, which is JSON, and can be rebuilt from such a log."""

    def __init__(self, log: Sequence[Sequence[str]], serde: SerializerProtocol | None) -> None:
        super().__init__(serde=serde)
        self.log = list(log)
        for method, kind, data in log:
            address, *rest = self.serde.loads_typed((kind, b64decode(data)))
            (super().put if method == "put" else super().put_writes)({"configurable": address}, *rest)

    def _note(self, method: str, config: RunnableConfig, *rest: object) -> None:
        address = {key: config["configurable"].get(key) for key in _ADDRESS}
        kind, data = self.serde.dumps_typed([address, *rest])
        self.log.append([method, kind, b64encode(data).decode()])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._note("put", config, checkpoint, metadata, new_versions)
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, object]], task_id: str, task_path: str = ""
    ) -> None:
        self._note("put_writes", config, list(writes), task_id, task_path)
        super().put_writes(config, writes, task_id, task_path)
