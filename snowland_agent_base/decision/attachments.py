"""Attachments as a model gets them: each is named in its message, and the latest images are shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError

from ..core.attachments import LINK, NO_TEXT, SHOWN_TYPES, block_of
from ..core.plain import JsonObject, to_json
from ..messages import Attachment, Message
from ..state.middleware import ModelRequest
from ..state.records import Route
from ..state.run import Run
from ..state.thread import Note
from .prompt import has_ever

#: Each image is paid for again with every request, so older ones are only named.
MAX_IMAGES = 10
#: Providers refuse a request that is much larger.
MAX_IMAGE_BYTES = 20_000_000
_SEEN_TYPES = (*SHOWN_TYPES, LINK)
_REFUSALS = (400, 404, 413, 415, 422)

#: Images that a model has refused. Sent again, they would fail every later turn of the thread.
_REFUSED = Note[list[str]]("refused images")


@dataclass(slots=True)
class _Blocks:
    """The images that this run has read, by id. None stands for one that is no longer stored."""

    by_id: dict[str, JsonObject | None] = field(default_factory=dict)


def blind_routes(run: Run) -> Sequence[Route]:
    """The shortcuts that would answer as if there were no file."""
    if run.turn.attachments:
        routes: list[Route] = ["faq", "cache", "learned", "triage"]
        return [*routes, "scenario"] if run.input == NO_TEXT else routes
    return ("cache", "triage") if has_ever(run.thread, "attachments") else ()


async def with_attachments(run: Run, request: ModelRequest) -> ModelRequest:
    # A long thread that has no file is not read through again.
    may_have_files = has_ever(run.thread, "attachments") or run.config.middleware.model
    messages = request.messages if may_have_files else run.turn.messages
    with_files = [message for message in messages if "attachments" in message]
    attached = [each for message in with_files for each in message["attachments"]]
    if not attached:
        return request
    images = await _images(run, attached) if _may_see(request.model) else {}
    # From the end, so that an image which was sent twice is shown where it was sent last.
    messages = [_described(message, images) for message in reversed(request.messages)]
    return request.replace(messages=messages[::-1])


def _may_see(model: object) -> bool:
    """A model that does not say is tried."""
    profile = getattr(model, "profile", None)
    return not isinstance(profile, dict) or profile.get("image_inputs") is not False


async def _images(run: Run, attached: Sequence[Attachment]) -> dict[str, JsonObject]:
    refused = _REFUSED.read(run.thread) or []
    images = [each for each in attached if each["media_type"] in _SEEN_TYPES and each["id"] not in refused]
    images = images[-MAX_IMAGES:]
    while len(images) > 1 and sum(each["size"] for each in images) > MAX_IMAGE_BYTES:
        del images[0]
    ids = [each["id"] for each in images]
    known = run.local(_Blocks).by_id
    for image_id in ids:
        if image_id not in known:
            upload = await run.session.io(run.session.store.attachments.get, run.thread_id, image_id)
            known[image_id] = block_of(upload) if upload else None
    return {image_id: block for image_id in ids if (block := known[image_id])}


def _described(message: Message, images: dict[str, JsonObject]) -> Message:
    """The message with a line for each of its files. The images that it shows are taken out of `images`."""
    if "attachments" not in message:
        return message
    described = message.copy()
    for each in message["attachments"]:
        if block := images.pop(each["id"], None):
            described.setdefault("_images", []).append(block)
        remark = "shown here" if block else "you cannot see its content, but a tool may read it"
        name = to_json(each["name"])
        described["content"] += f"\n[Attached: {name}, {each['media_type']}, id {each['id']}; {remark}]"
    return described


def may_refuse_images(request: ModelRequest, error: Exception) -> bool:
    """Providers have no common code for "this model takes no images" or "this image is damaged"."""
    if isinstance(error, ContextOverflowError) or not any("_images" in each for each in request.messages):
        return False
    if isinstance(error, ModelInvalidRequestError):
        return True
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    status = status or getattr(error, "status", None)
    return status in _REFUSALS or "image" in str(error).lower()


def without_images(request: ModelRequest) -> ModelRequest:
    """The request, whose messages are as they were before `with_attachments`, with every file only named."""
    return request.replace(messages=[_described(message, {}) for message in request.messages])


def note_refusal(run: Run, error: Exception) -> None:
    """The model answered once the images were left out, so they were the cause."""
    refused = dict.fromkeys([*(_REFUSED.read(run.thread) or []), *run.local(_Blocks).by_id])
    _REFUSED.write(run.thread, list(refused))
    run.degrade("attachments", f"The model refused the images, and answered without them. {error}")
