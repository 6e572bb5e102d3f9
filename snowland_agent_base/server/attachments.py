"""Customers' files: taking them in from any protocol, and giving them back to those who may see them."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from fastapi import APIRouter, Response

from ..core import waiting
from ..core.attachments import LINK, SHOWN_TYPES, upload_of
from ..graph import GraphAgent
from ..messages import Upload
from .errors import Refusal, not_found, refusing_bad_input
from .ids import path_id
from .options import APPROVER, STAFF
from .routing import ANY_PRINCIPAL, Authenticated, ServiceRoute, router_for
from .service import Caller, Service


class UploadRoute(ServiceRoute):
    """A route whose body may hold files."""

    def body_limit(self) -> int:
        settings = self.service.settings
        given = settings.model_fields_set
        # Whoever has limited all bodies does not expect these to be larger.
        if "max_body_bytes" in given and "max_upload_bytes" not in given:
            return settings.max_body_bytes
        return settings.max_upload_bytes


async def customers_files(caller: Caller, blocks: Sequence[Mapping[str, object]]) -> list[Upload]:
    """A customer's URL is neither fetched nor passed on, since a model's server may be inside the network."""
    if not blocks:
        return []
    limits = caller.agent.attachment_limits
    if len(blocks) > limits.max_files:
        raise Refusal(422, "invalid", f"A message may have {limits.max_files} attachments.")
    with refusing_bad_input():
        uploads = await waiting.call(lambda: [upload_of(block, limits) for block in blocks])
    if any(upload.media_type == LINK for upload in uploads):
        raise Refusal(422, "invalid", "A URL is not fetched; send the image as a data URL.")
    return uploads


async def attachment(caller: Authenticated, id: str, thread_id: str) -> Response:
    """A file of a conversation: yours, or one that an approval or a handoff has opened to your role."""
    thread = path_id(thread_id, "attachment")
    upload = None
    if await waiting.call(_may_read, caller, thread):
        upload = await waiting.call(caller.agent.read_attachment, path_id(id, "attachment"), thread)
    if upload is None:
        raise not_found("attachment")
    disposition = "inline" if upload.media_type in SHOWN_TYPES else "attachment"
    headers = {
        "Content-Type": upload.media_type,
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(upload.name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return Response(upload.data, headers=headers)


def _may_read(caller: Caller, thread_id: str) -> bool:
    agent = caller.agent
    roles = caller.principal.roles
    thread = agent.read_thread(thread_id)
    if thread is None:
        return False
    if thread["user_id"] == caller.user_id:
        return True
    if STAFF in roles and agent.staff_may_open(thread_id):
        return True
    if APPROVER in roles and isinstance(agent, GraphAgent):
        return bool(agent.pending_approvals(thread_id) or agent.past_approvals(thread_id, 1))
    return False


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL)
    a_file: dict[str, object] = {"content": {"*/*": {}}}
    routes.get("/v1/attachments/{id}", response_class=Response, responses={200: a_file})(attachment)
    return routes
