"""The rules of voting. Each function takes a request's record, and returns it as it would be afterwards."""

import time
from collections.abc import Collection, Mapping

from ..core.errors import ApprovalError, InputError
from ..core.plain import JsonObject, as_list, plain
from ..core.text import normalize, storable
from ..state.calls import Approval
from ..state.records import ApprovalRecord, Quorum, VoteRecord
from ..state.store import Vote

MAX_REASON_CHARACTERS = 10_000
MAX_ROLES = 1_000
_FORM = 'A decision is True, False or {"approved": bool, "tool_input": {...}, "reason": "..."}'


def parse_decision(decision: object) -> Vote:
    """Only an unmistakable decision counts: "no" and {"approved": "false"} are both truthy."""
    given = {"approved": decision} if isinstance(decision, bool) else decision
    if not isinstance(given, Mapping) or not isinstance(given.get("approved"), bool):
        raise InputError(f"{_FORM}; got {decision!r:.200}.")
    if unknown := set(given) - {"approved", "tool_input", "reason"}:
        raise InputError(f"{_FORM}; it has no key {unknown.pop()!r}.")
    edited = given.get("tool_input")
    if not isinstance(edited, Mapping | None):
        raise InputError(f"{_FORM}; `tool_input` must be a dict.")
    reason = given.get("reason")
    if not isinstance(reason, str | None) or len(reason or "") > MAX_REASON_CHARACTERS:
        raise InputError(f"{_FORM}; `reason` must be text of at most {MAX_REASON_CHARACTERS:,} characters.")
    if given["approved"]:
        return Vote("approved", reason=plain(reason), edited_input=plain(edited))
    return Vote("rejected", reason=plain(reason))


def checked_roles(roles: object) -> tuple[str, ...]:
    """One role may stand for a list of one, lest its letters be taken for roles."""
    given = as_list(roles)
    if len(given) > MAX_ROLES or not all(isinstance(role, str) for role in given):
        raise InputError(f"`roles` must be a list of at most {MAX_ROLES} names; got {roles!r:.200}.")
    return tuple(dict.fromkeys(map(storable, given)))


def arguments_of(record: ApprovalRecord) -> JsonObject:
    """The arguments that are being voted on."""
    return record["tool_input"] if record["edited_input"] is None else record["edited_input"]


def check_voter(record: ApprovalRecord, vote: Vote) -> None:
    """Raise `ApprovalError` unless this person may decide or edit the request, and has seen it as it is."""
    if _is_same_person(vote.approver, record["user_id"]):
        raise ApprovalError("Nobody decides their own request; it can be withdrawn.", "own_request")
    if not _has_the_role(record, vote.roles):
        raise ApprovalError(f"This request needs someone with the role {record['role']!r}.", "wrong_role")
    if vote.version not in (None, record["version"]):
        raise ApprovalError.changed(record["id"])


def edited(record: ApprovalRecord, arguments: JsonObject, demand: Approval) -> ApprovalRecord:
    """Nobody has voted on the new arguments yet, and `demand` is what the policy says of them."""
    after = record.copy()
    after["edited_input"] = None if arguments == record["tool_input"] else arguments
    after["version"] += 1
    after["votes"] = []
    after["role"] = demand.role
    after["count"] = demand.count
    after["also"] = list(demand.also)
    now = time.time()
    if demand.expires_in is not None and now + demand.expires_in < (record["expires_at"] or float("inf")):
        after["expires_at"] = now + demand.expires_in
    if (demand.role, demand.escalate_to) != (record["role"], record["escalate_to"]):
        after["escalated"] = False
        after["escalate_to"] = demand.escalate_to
        after["escalate_at"] = None if demand.escalate_after is None else now + demand.escalate_after
    return after


def counted(record: ApprovalRecord, vote: Vote) -> ApprovalRecord:
    """One no ends a request. A yes ends it once every quorum is met."""
    if not _has_the_role(record, vote.roles):  # The voter's own edit has taken it beyond their authority.
        return record
    quorums: list[Quorum] = [{"role": record["role"], "count": record["count"]}, *record["also"]]
    needs_several = len(quorums) > 1 or record["count"] > 1
    if vote.approver is None and vote.status == "approved" and needs_several:
        raise ApprovalError("This request needs several people, so name the `approver`.", "needs_name")
    if any(_is_same_person(vote.approver, earlier["approver"]) for earlier in record["votes"]):
        raise ApprovalError(f"{vote.approver} has already voted on this request.", "already_voted")
    roles = {record["role"], *vote.roles} & {quorum["role"] for quorum in quorums}
    cast: VoteRecord = {
        "approver": vote.approver,
        "approved": vote.status == "approved",
        "roles": sorted(filter(None, roles)),
        "reason": vote.reason,
        "at": time.time(),
    }
    after = record.copy()
    after["votes"] = [*record["votes"], cast]
    unmet = [quorum for quorum in quorums if not _is_met(quorum, after["votes"])]
    if vote.status == "rejected" or not unmet:
        return closed(after, vote)
    if unmet[0] is not quorums[0]:  # It goes on to the next role, which the escalation does not stand in for.
        after["escalated"] = False
        after["escalate_to"] = None
        after["escalate_at"] = None
    after["role"] = unmet[0]["role"]
    after["count"] = unmet[0]["count"]
    after["also"] = unmet[1:]
    return after


def closed(record: ApprovalRecord, vote: Vote) -> ApprovalRecord:
    after = record.copy()
    after["status"] = vote.status
    after["outcome"] = "running" if vote.status == "approved" else vote.status
    after["approver"] = vote.approver
    after["reason"] = vote.reason
    after["decided_at"] = time.time()
    return after


def _has_the_role(record: ApprovalRecord, roles: Collection[str]) -> bool:
    stands_in = record["escalated"] and record["escalate_to"] in roles
    return record["role"] is None or record["role"] in roles or stands_in


def _is_met(quorum: Quorum, votes: list[VoteRecord]) -> bool:
    role = quorum["role"]
    return sum(role is None or role in vote["roles"] for vote in votes) >= quorum["count"]


def _is_same_person(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and normalize(one) == normalize(other)
