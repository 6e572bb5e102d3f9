"""OpenAI's chat completions, for the clients and bridges that speak nothing else.

The agent's own calls are never shown as `tool_calls`. A client's tools, tool results and system prompts are
ignored: the agent has its own.
"""

import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Header, Response
from pydantic import BaseModel, Field

from ....core import waiting
from ....core.attachments import NO_TEXT, media_blocks
from ....core.cache import digest
from ....core.inputs import MAX_ID_CHARACTERS, checked_text
from ....core.plain import JsonObject, new_id
from ....core.text import storable
from ...attachments import UploadRoute, customers_files
from ...errors import Refusal, refusing_bad_input
from ...options import BRIDGE, Principal
from ...routing import ANY_PRINCIPAL, Authenticated, json_response, router_for
from ...service import Caller, Service
from ...streams import EVENT_STREAM, HEARTBEAT, EventStream, check_room, frame
from .chores import chore_reply
from .replies import FixedReply, Reply, agents_reply
from .transcript import Chat, Said

MAX_MESSAGES = 10_000

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ChatMessage(BaseModel):
    role: str
    content: str | list[JsonObject] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return storable(self.content or "")
        return storable("\n".join(part["text"] for part in self.content if isinstance(part.get("text"), str)))


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    """Other fields, such as `temperature` and `tools`, are accepted and have no effect."""

    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=MAX_MESSAGES)]
    model: Annotated[str, Field(max_length=MAX_ID_CHARACTERS)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None


def _error(refusal: Refusal, request_id: str) -> JsonObject:
    usual = "server_error" if refusal.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(refusal.status, usual)
    return {"error": {**refusal.to_dict(request_id), "type": kind, "param": None}}


class _OpenAIRoute(UploadRoute):
    def refuse(self, refusal: Refusal, request_id: str) -> Response:
        status = 400 if refusal.status == 422 else refusal.status
        return json_response(_error(refusal, request_id), status, refusal.headers)


def _model_name(caller: Caller) -> str:
    return caller.agent.name or "snowland"


async def models(caller: Authenticated) -> Response:
    """The agent, as the one model that an OpenAI client can choose."""
    created = int(caller.service.started_at)
    model = {"id": _model_name(caller), "object": "model", "created": created, "owned_by": "snowland"}
    return json_response({"object": "list", "data": [model]})


async def chat_completions(
    caller: Authenticated,
    body: Completion,
    x_openwebui_user_id: Annotated[str | None, Header()] = None,
    x_openwebui_chat_id: Annotated[str | None, Header()] = None,
) -> Response:
    """Answer the last message, for an OpenAI client. The same request again gets the same run's answer."""
    end_user = x_openwebui_user_id or body.user
    caller = _customer(caller, end_user)
    if body.stream:
        check_room(caller)
    reply = await _reply(caller, body, digest([end_user, x_openwebui_chat_id]).hex())
    head = {
        "id": f"chatcmpl-{new_id()}",
        "created": int(time.time()),
        "model": body.model or _model_name(caller),
    }
    if body.stream:
        wants_usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(caller, _chunks(caller, reply, head, wants_usage), reply.headers)
    message = {"role": "assistant", "content": "".join([piece async for piece in reply.pieces()])}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    completion = {**head, "object": "chat.completion", "choices": [choice], "usage": reply.usage}
    return json_response(completion, headers=reply.headers)


def _customer(caller: Caller, end_user: str | None) -> Caller:
    """A bridge has one key for all its users. Each becomes a customer, with none of its roles."""
    if BRIDGE not in caller.principal.roles:
        return caller
    if not end_user:
        raise Refusal(422, "invalid", "A bridge must name its user, in `user` or X-OpenWebUI-User-Id.")
    with refusing_bad_input():
        principal = Principal(f"{caller.user_id}:{end_user}", context=caller.principal.context)
    return replace(caller, principal=principal)


async def _reply(caller: Caller, body: Completion, scope: str) -> Reply:
    spoken = [each for each in body.messages if each.role not in ("system", "developer")]
    if not spoken or spoken[-1].role != "user":
        raise Refusal(422, "invalid", "The last message must be the user's.")
    instructions = "\n".join(each.text for each in body.messages if each.role in ("system", "developer"))
    chore = chore_reply(instructions, [each.text for each in spoken if each.role == "user"])
    if chore is not None:
        return FixedReply(chore)
    said = await waiting.call(_said, spoken)
    with refusing_bad_input():
        checked_text(said[-1].text)
    files = await customers_files(caller, media_blocks(spoken[-1].content))
    chat = Chat(caller.user_id, scope, said)
    return await agents_reply(caller, chat, files, is_streamed=bool(body.stream))


def _said(messages: list[ChatMessage]) -> list[Said]:
    said = []
    for message in messages:
        if message.role == "assistant":
            said.append(Said("assistant", message.text))
        elif message.role == "user" and (blocks := media_blocks(message.content)):
            said.append(Said("user", message.text.strip() or NO_TEXT, digest(blocks).hex()))
        elif message.role == "user":
            said.append(Said("user", message.text.strip()))
    return said


async def _chunks(caller: Caller, reply: Reply, head: JsonObject, wants_usage: bool) -> AsyncIterator[bytes]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(delta: JsonObject, finish_reason: str | None = None) -> bytes:
        return frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    yield chunk({"role": "assistant", "content": ""})
    try:
        async for piece in reply.pieces():
            yield chunk({"content": piece}) if piece else HEARTBEAT
    except Exception as error:
        yield frame(_error(caller.refusal(error), caller.request_id))
        return
    yield chunk({}, "stop")
    if wants_usage:
        yield frame(head | {"choices": [], "usage": reply.usage})
    yield b"data: [DONE]\n\n"


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL, _OpenAIRoute)
    routes.get("/v1/models")(models)
    routes.post("/v1/chat/completions", responses={200: EVENT_STREAM})(chat_completions)
    return routes
