"""The check of claims: an answer may say that a write was made only if the ledger, or a tool, says so."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from ..core.plain import Json, as_text
from ..core.text import normalize
from ..perception.claims import MONEY, Claim, find_claims, mentions, topics_of
from ..state.choices import AgentAction, Choice
from ..state.receipts import Receipt
from ..state.replies import built_in_reply, statement
from ..state.run import Run
from ..state.tokens import SentTokens, retract_tokens
from ..tools import Tool, reports_failure
from .briefing import Briefed, Briefing
from .layer import Decider, choice_of
from .screen import ClaimScreen

RECENT_MESSAGES = 100
_SUCCEEDED = "Call succeeded: "

# A look-up mentions these topics whether or not anything was done, as in "refundable" or "return policy".
_SHOWN_DONE = {
    "refund": r"refunded|reimbursed|credited|\"refund\"[,}]|已退|退款(?:成功|完成|已)"
    r"|refund(?!able).{0,80}(?:processed|completed?|issued|paid|sent|succe\w+|done|settled|已)(?!\w*\":)",
    "cancel": r"cancell?ed|voided|已取消|已撤销",
    "exchange": r"exchanged|exchange requested|replaced|已换",
    "return": r"returned|return requested|已退货",
    "freeze": r"frozen|blocked|suspended|已冻结",
    "transfer": r"transferred|transfer.{0,80}(?:complete|sent|succe|done|settled)|已转",
    "pay": r"paid|charged|payment_history|\"payment\"[,}]"
    r"|payment.{0,80}(?:complete|succe|captured)|已[支付扣]",
}
_NEGATED_FIELD = re.compile(
    r"\w+\": (?:false|null|0(?:\.0+)?\b(?!\.)|\"no\"|\[\])|\b(?:not|be|never|yet|are) (?:yet |been )*\w+ed\b"
)
_IDENTIFIER = re.compile(r"(?<![a-z0-9])(?:[a-z]+-?\d[a-z0-9]*|\d{5,})(?![a-z0-9])")
_ONE_MORE = re.compile(r"\b(?:too|as well|again|another|second|other)\b|也|又|再次|另")
_SUM = re.compile(r"[$¥€£] ?(\d[\d,]*(?:\.\d+)?)|(\d[\d,]*(?:\.\d+)?) ?(?:元|块|dollars|usd|euros?|yuan)")
_NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
_ALL = re.compile(r"\b(?:both|all (?:of|the|your|\w+ (?:refunds|orders)))\b|都|全部|均")


async def truthful_choice(decider: Decider, run: Run, briefing: Briefing) -> Choice:
    """Decide. After an untrue answer the model is asked once more; then a built-in reply tells the truth."""
    if run.watcher is not None:
        evidence = Evidence(run)
        run.local(SentTokens).screen = ClaimScreen(evidence.may_mislead, evidence.false_claim)
    choice = await choice_of(decider, run, briefing)
    claim = _false_claim(run, choice)
    if claim is None:
        return choice
    retract_tokens(run)
    run.emit("untrue", text=claim.text)
    briefed = run.local(Briefed)
    briefed.correction = _correction(run, claim)
    try:
        choice = await choice_of(decider, run, briefing)
    finally:
        briefed.correction = None
    if _false_claim(run, choice) is None:
        return choice
    return Choice([AgentAction(final_answer=_the_truth(run))], "fallback", uses_a_round=True, success=False)


def _false_claim(run: Run, choice: Choice) -> Claim | None:
    """Only a model's words are checked. A rule's are the developer's, and follow only a success."""
    is_a_models = choice.uses_a_round or choice.route == "triage"
    if not (is_a_models and choice.success and choice.actions and choice.actions[0].is_final):
        return None
    return Evidence(run).false_claim(str(choice.actions[0].final_answer))


def _the_truth(run: Run) -> str:
    thread = run.root.thread
    current = thread.receipts_of(run.id)
    if current and run.parent is None:  # The turn's own receipts take the place of this reply.
        return built_in_reply(run, "untrue")
    undone = current or [each for each in thread.receipts[-1:] if each.status != "done"]
    return statement(undone, run.language) or built_in_reply(run, "untrue")


def _correction(run: Run, claim: Claim) -> str:
    lines = [
        f"- {each.tool} {as_text(each.arguments)}: {each.status}" for each in run.root.thread.receipts[-5:]
    ]
    record = "\n".join(("The record of writes is:", *lines)) if lines else "No tool has done that."
    return (
        f'Your last reply was not shown. It said "{claim.text[:200]}", which is not true. {record}\n'
        "Reply again, and say that something was done only if a tool did it."
    )


class Evidence:
    """What one run can hold an answer against."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._receipts = run.root.thread.receipts
        self._current = run.root.thread.receipts_of(run.id)

    def false_claim(self, answer: str) -> Claim | None:
        if not self.may_mislead(answer):
            return None
        return next((claim for claim in find_claims(answer) if not self._is_true(claim)), None)

    def may_mislead(self, text: str) -> bool:
        """While every write is done, only a sentence about what a write can do might be untrue."""
        if any(each.status != "done" for each in self._current or self._receipts[-1:]):
            return True
        return "已" in text or mentions(text, self._watched_topics)

    @cached_property
    def _watched_topics(self) -> frozenset[str]:
        earlier = " ".join(f"{each.tool} {each.title}" for each in self._receipts)
        return MONEY | self._own_topics | _topics_of_names(earlier)

    @cached_property
    def _own_topics(self) -> frozenset[str]:
        """What the agent's writing tools are about."""
        tools = self._run.config.tools.offered(self._run).values()
        return _topics_of_names(" ".join(tool.name for tool in tools if tool.writes))

    def _is_true(self, claim: Claim) -> bool:
        related = [
            each for each in self._receipts if _topics_of_names(f"{each.tool} {each.title}") & claim.topics
        ]
        if self._names_what_was_edited_away(claim):
            return False
        if related:
            is_theirs = self._fits(claim, related) and not self._goes_beyond(claim, related)
            return is_theirs or self._is_a_fact(claim)
        if self._current and all(each.status != "done" for each in self._current):
            return self._fits(claim, self._current) or self._is_a_fact(claim)
        if claim.is_implied or self._is_a_fact(claim) or self._was_done_unrecorded(claim):
            return True
        if not claim.topics:  # "It is done" can only be about the latest write.
            return not self._receipts or self._fits(claim, self._receipts[-1:]) or not self._is_open()
        if any(each.status == "done" for each in self._receipts):
            # To cancel an order is also to refund it, unless another tool does that.
            return not claim.topics & self._own_topics & MONEY
        watched = self._own_topics | (MONEY if claim.by_the_agent else {"refund"})
        return not claim.topics & watched

    def _names_what_was_edited_away(self, claim: Claim) -> bool:
        """An approver made it 20, and the answer still says 39."""
        for step in self._run.steps:
            if "approval" in step and (edited := step["approval"]["edited_input"]) is not None:
                asked = _values_in(step["approval"]["tool_input"])
                ran = _values_in(edited)
                if _has_any(claim, asked - ran) and not _has_any(claim, ran - asked):
                    return True
        return False

    def _goes_beyond(self, claim: Claim, receipts: Sequence[Receipt]) -> bool:
        """Whether it tells of more than these writes did: one more of them, another order or another sum."""
        is_new = claim.by_the_agent and not claim.is_of_the_past and not self._current
        if is_new and _ONE_MORE.search(claim.text) and not _has_any(claim, _values(receipts[-1])):
            return True
        tools = {each.tool for each in receipts}
        results = [each["content"] for each in self._run.messages if each.get("name") in tools]
        known = normalize(" ".join([*results, *(as_text(each.arguments) for each in receipts)]))
        identifiers = _IDENTIFIER.findall(claim.text)
        if identifiers and not any(each in known for each in identifiers):
            shapes = {_shape(value) for each in receipts for value in _values(each)}
            if any(_shape(each) in shapes and not each.isdigit() for each in identifiers):
                return True
        return _states_another_sum(claim, receipts, known)

    def _is_open(self) -> bool:
        return self._receipts[-1].status in ("awaiting_approval", "awaiting_customer", "unknown")

    def _fits(self, claim: Claim, receipts: Sequence[Receipt]) -> bool:
        """Whether the writes that a claim is about were made. It means the latest, unless it names others."""
        named = [each for each in receipts if _names(claim, each, receipts)]
        if named:
            meant = list({_values(each): each for each in named}.values())
        elif self._names_another(claim, receipts):
            return False
        elif _ALL.search(claim.text):
            meant = list({_values(each): each for each in receipts if each in self._current}.values())
        else:
            meant = []
        return all(_allows(each, claim, receipts) for each in meant or receipts[-1:])

    def _names_another(self, claim: Claim, receipts: Sequence[Receipt]) -> bool:
        """Whether it names something that the customer spoke of, and that none of these writes was about."""
        written = " ".join(value for each in receipts for value in _values(each))
        identifiers = _IDENTIFIER.findall(claim.text)
        if not identifiers or any(each in written for each in identifiers):
            return False
        return any(each in normalize(self._run.root.input) for each in identifiers)

    def _is_a_fact(self, claim: Claim) -> bool:
        """Whether a look-up, a memory or a colleague has told the model as much."""
        if claim.by_the_agent and not claim.is_of_the_past:
            return False
        identifiers = _IDENTIFIER.findall(claim.text)
        for source in self._sources:
            if identifiers and not any(each in source for each in identifiers):
                continue
            # Its most telling topic counts: a refund "to your payment method" is not shown by a payment.
            shown = next((_SHOWN_DONE[topic] for topic in _SHOWN_DONE if topic in claim.topics), None)
            if re.search(shown, source) if shown else topics_of(source) & claim.topics:
                return True
        return False

    @cached_property
    def _sources(self) -> list[str]:
        run = self._run
        written = {each.tool for each in self._receipts}
        texts = []
        for message in run.messages[-RECENT_MESSAGES:]:
            if message["role"] == "tool" and message.get("name") not in written:
                texts.append(f"{as_text(message.get('tool_input'))} {message['content']}")
            elif message["role"] == "system" or "author" in message:
                texts.append(message["content"])
            elif message["role"] == "tool" and re.search(r"Call failed.*already|已经", message["content"]):
                texts.append(f"{as_text(message.get('tool_input'))} {message['content']}")
        briefed = run.local(Briefed)
        texts += [briefed.recalled or "", as_text(list(map(str, (briefed.added or {}).items())))]
        return [_NEGATED_FIELD.sub("", normalize(text.removeprefix(_SUCCEEDED))) for text in texts]

    def _was_done_unrecorded(self, claim: Claim) -> bool:
        """A tool that does not say what it does may have done it; so may a call in a caller's own history."""
        tools = self._run.config.tools.everything()
        for message in self._run.messages[-RECENT_MESSAGES:]:
            name = message.get("name", "")
            tool = tools.get(name)
            content = message["content"].removeprefix(_SUCCEEDED)
            has_failed = content.startswith(("Call failed", "Outcome unknown")) or reports_failure(content)
            if message["role"] != "tool" or has_failed or (tool is not None and tool.effect == "read"):
                continue
            if any(each.tool == name for each in self._receipts) or _only_talked(tool, content, claim):
                continue
            if _topics_of_names(name) & claim.topics or not claim.topics & self._own_topics:
                return True
        return False


def _only_talked(tool: Tool | None, answer: str, claim: Claim) -> bool:
    """A sub-agent that answers "Which order?" has moved no money."""
    if tool is None or tool.guesses_its_effect or not claim.topics & MONEY:
        return False
    return not any(find_claims(answer)) and not answer.startswith(("{", "["))


def _states_another_sum(claim: Claim, receipts: Sequence[Receipt], known: str) -> bool:
    """The claim's sum is none of the writes' amounts, no total of them, and no figure of a result."""
    stated = [_number(before or after) for before, after in _SUM.findall(claim.text)]
    done = [each.arguments for each in receipts if each.status in ("done", "not_repeated")]
    given = [
        str(value) for arguments in done for name, value in arguments.items() if "amount" in name.lower()
    ]
    amounts = [_number(figure) for value in given for figure in _NUMBER.findall(value)]
    if not stated or not amounts:
        return False
    totals = {0.0}
    for amount in amounts[-10:]:
        totals |= {total + amount for total in totals}
    figures = totals | set(map(_number, _NUMBER.findall(known)))
    # A tool may count in cents.
    return not any(
        abs(said - figure / unit) < 0.01 for said in stated for figure in figures for unit in (1, 100)
    )


def _number(figure: str) -> float:
    return float(figure.replace(",", ""))


def _shape(identifier: str) -> str:
    return re.sub(r"\d", "0", re.sub("[a-z]", "a", identifier))


def _allows(receipt: Receipt, claim: Claim, receipts: Sequence[Receipt]) -> bool:
    if receipt.status == "done":
        return True
    if receipt.status == "awaiting_approval":
        return claim.is_of_a_request
    if receipt.status == "not_repeated":
        return claim.is_of_the_past or not claim.by_the_agent
    done_before = any(each.status == "done" and _values(each) == _values(receipt) for each in receipts)
    return done_before and (claim.is_of_the_past or not claim.by_the_agent)


def _names(claim: Claim, receipt: Receipt, receipts: Sequence[Receipt]) -> bool:
    """Whether the claim holds a value that tells this write from the others."""
    shared = frozenset.intersection(*map(_values, receipts))
    return _has_any(claim, _values(receipt) - shared)


def _has_any(claim: Claim, values: frozenset[str]) -> bool:
    patterns = (rf"(?<![a-z0-9.]){re.escape(value)}(?:\.0+)?(?![a-z0-9]|\.\d)" for value in values)
    return any(re.search(pattern, claim.text) for pattern in patterns)


def _values(receipt: Receipt) -> frozenset[str]:
    return _values_in(receipt.arguments)


def _values_in(arguments: Json) -> frozenset[str]:
    """The identifiers and amounts among a call's arguments."""
    texts = (normalize(str(leaf)).lstrip("#") for leaf in _leaves(arguments))
    return frozenset(
        re.sub(r"\.0+$", "", text) for text in texts if re.search(r"\d", text) and " " not in text
    )


def _leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


@lru_cache(maxsize=1024)
def _topics_of_names(names: str) -> frozenset[str]:
    return topics_of(normalize(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", names)))
