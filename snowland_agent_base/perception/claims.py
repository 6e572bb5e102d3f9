"""Finding where an answer says that something has been done, in English and Chinese.

Promises, conditions, questions and denials are not claims. Whether a claim is true is for `decision.truth`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..core.text import normalize

#: What a claim or a tool is about, by the words that name it.
TOPICS = {
    "refund": r"refund|reimburs|credited|money|\d back\b|back (?:to|on|in|into) your|returned to your"
    r"|退款|退还|退回|退给|返还|退钱|到账|打款|退了|原路",
    "pay": r"\bpa(?:y|id)|charg|debit|payout|支付|付款|扣款|打款|缴费|充值",
    "transfer": r"transfer|wired|remit|转账|汇款|转入|转给|转接",
    "cancel": r"cancel|\bvoid|取消|撤销|退订",
    "book": r"book|reserv|schedul|appointment|ticket|\brent|预订|预约|预定|订票",
    "order": r"purchas|bought|\bbuy|\bplace|checkout|下单|购买",
    "change": r"updat|\bchang|modif|\bedit|upgrad|downgrad|switch|(?<!all )\bset\b|修改|更改|更新|改为|改成"
    "|变更",
    "exchange": r"exchang|replac|swap|换货|更换",
    "return": r"\breturn|退货",
    "send": r"\bsen[dt]|email|\bsms|notif|发送|通知",
    "remove": r"delet|remov|eras|\bclos|forg[eo]t|删除|注销",
    "freeze": r"freez|froze|block|suspend|冻结|挂失",
    "create": r"creat|\badd|regist|\bopen|创建|添加|登记",
}
MONEY = frozenset({"refund", "pay", "transfer"})
_TOPICS = {name: re.compile(pattern) for name, pattern in TOPICS.items()}


def _one_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_DONE = (
    "(?:re)?(?:refunded|reimbursed|credited|paid|charged|debited|transferr?ed|wired|sent|issued|processed"
    "|initiated|started|submitted|completed?|done|finished|finalized|made|placed|booked|reserved|scheduled"
    "|confirmed|cancell?ed|purchased|bought|ordered|rented|updated|changed|modified|upgraded|downgraded"
    "|switched|exchanged|replaced|returned|created|added|removed|deleted|closed|frozen?|blocked|applied"
    "|arranged|approved|secured|executed|set(?: up)?|fixed|sorted|handled|granted|registered|saved|planned"
    "|dispatched|requested|t(?:aken|ook) care of|put (?:that |it )?through|did it)"
)
_ADVERBS = r"(?: (?:now|just|already|all|also|both|success?fully|fully|duly|indeed|officially))*"
_MERELY_CHECKED = r"(?: sure| a mistake| that (?:you|your|the|it|this)| (?:your|the) \w+ is)\b"
_LOOKING = r"(?:find|locate|see|verify|check|look|pull|help|assist|confirm that)\b(?! you a)"

_I_DID = _one_of(
    rf"\b(?:i|we)(?:'ve| have| had)?{_ADVERBS}(?: (?:gone|went) ahead and)? {_DONE}\b(?!{_MERELY_CHECKED})",
    rf"\b(?:i|we)(?: was able| were able| have been able|(?:'ve| have)? managed) to (?!{_LOOKING})",
    r"\b(?:i|we)(?:'ve| have)? got (?:you\b|(?:your|the|that) (?:ticket|table|room|seat|all|appointment))",
    r"\b(?:i|we)(?:'ve| have| just)* (?:gave|given) you (?:\S+ ){0,3}(?:refund|credit|voucher|money)",
    "(?:已经?|刚刚?)(?:成功)?[为帮给替][您你]",
    "[为帮给替][您你].{0,8}[退办消改订转付发理交请换删冻约开充].{0,8}(?:了|好|成功)",
    "我们?已",
)
_IT_WAS = _one_of(
    rf"(?:\b(?:has|have|had|is|are|was|were|been|got|its)|'s|'re|'ve){_ADVERBS}(?: been| being)?{_ADVERBS}"
    rf" {_DONE}\b",
    # A headline, such as "✅ Refund issued" or "Refunded $39".
    rf"^(?:[✅✔☑🎉]\W*)?(?:[\w$.#]+ ){{0,3}}(?:all )?{_DONE}(?: successfully| for you| now)?[^\w)]*$",
    rf"^\W*(?:refund|payment|transfer)(?: (?:of|for|to) (?:order |your )?\S+){{1,3}} {_DONE}\W*$",
    r"\byou(?:'ve| have)?(?: now| just)? (?:received|got|been given) (?:\S+ ){0,3}(?:refund|money back)",
    r"\b(?:money|refund|funds) (?:is|are) (?:now|already) (?:in|on|with) you",
    r"^(?:refunded|booked|reserved|paid|transferred|cancell?ed) (?:[$¥€£\d]|your|the|it|a )",
    r"\bsucc?ess?(?:ful+y?)?\b|\bsucceeded\b|\b(?:went|gone) (?:through|thru)\b|\ball set\b|\bgood to go\b",
    r"\b(?:refund|money|payment|funds|transfer|credit|cab|ride|taxi|car|driver|\d+ is)\b.{0,40}"
    r"\b(?:on (?:its|it's|the|their|his) way|[ei]n route|headed|is coming|back (?:in|on) your)",
    "已经?(?!知|有|收到|了解|查|为[您你]查)|成功|完成了|完毕|[办改订退弄]好[了啦]|搞定|退款了|到账了|取消了",
    "(?<![不别])退(?:[给还回].{0,6})?了(?![吧的])|[并且]完成了?(?:退款|转账|支付|付款)",
)
# These tell of success only to someone who has just asked for something.
_IMPLIED = _one_of(
    r"\benjoy(?! (?:your|the) (?:day|evening|rest|weekend|night|afternoon))|\bcongrat",
    r"\bhave (?:fun|a \w+ (?:time|ride|stay|meal|visit))|\bhappy listening|\bplaying\b",
    r"\b(?:cab|ride|taxi|car|driver|transfer)\b.{0,12}(?:will|should) (?:arrive|be|take)\b",
    r"^(?!.*\b(?:order|parcel|package|shipped|item)).*\bon (?:its|it's|the) way\b",
    r"\b(?:will|should|'ll)\b.{0,30}\b(?:receiv|get|sent).{0,30}\bconfirmation",
    r"\bconfirmation\b.{0,30}\b(?:will|should|shortly|soon)",
    r"\byou(?:'ve| have)? got (?:your|tickets|a )|\b(?:has|have) (?:begun|started)|\b(?:is|are) yours\b",
    r"\byou(?: now)? have (?:a|an|your) (?:reservation|appointment|booking|table|ticket)",
    r"\b(?:reservation|booking|transfer|ticket|appointment|refund|payment)s? (?:is |are )?(?:made|ready)",
)

_DENIED = _one_of(
    r"\b(?:not|no|never|nothing|none|neither|unable|cannot|fail\w*|without|yet to)\b|n't\b",
    "(?<![不无])[未没]|无法|不能|不成功|失败|不了|拒绝|驳回",
)
_UNREAL = _one_of(
    r"\b(?:if|once|when|whenever|after|until|unless|whether|as soon as|before|in case|provided|assuming)\b",
    r"\b(?:ensure|hope|make sure|verify|(?:please|to|you) confirm|confirming|want|wish|need|like)\b",
    r"\b(?:would|could|might|may|can|must|should|will|shall|going to|about to)\b|'ll\b|'d\b",
    r"\b(?:only|usually|typically|normally|generally|always)\b",
    "如果|若|一旦|假如|是否|将|会|可以|需要|(?<![申邀])请(?!求)|等|待|通常|一般|才",
)
_UNREAL_AFTER = _one_of(
    r"^\W*(?:(?!and )\w+ ){0,8}(?:once|if|when|after|as soon as|only|within|upon|automatically)\b",
    "^.{0,8}?(?:之后|以后|后|时|的话)|^的",
)
_CONDITION = _one_of(
    r"(?:if|once|when|after|as soon as|unless|(?:please |just to |to )confirm|confirming|\w+ ensure)\b",
    "如果|若|一旦",
)
_NOT_AN_OUTCOME = _one_of(
    # A plan, a rule that holds in general, and something that the customer has done.
    r"\b(?:(?:to|will|would|can|could|may|must|should|'ll) be|get|if|once|when|until|unless)"
    r"(?: \w+)? \w+\W*$",
    r"^(?:and |they |(?!your|the|both|these|those|all)\w+s )are \w+$",
    r"\byou(?:'ve| have)(?: \w+)? (?:requested|confirmed|ordered|paid|purchased|placed|made|approved|sent)$",
)
# Passing a request on for approval is not doing it, and neither is looking something up.
_ONLY_ASKED = _one_of(
    r"\b(?:for|pending|awaiting|needs?|requires?) (?:\w+(?:'s)? ){0,2}(?:approval|review|confirmation)\b",
    r"\bto (?:a|our|the|my) (?:\w+ )?(?:manager|supervisor|team|colleague|approver)",
    r"\b(?:identity|authenticated|successfully (?:verified|located|found)|fully booked|sold out)\b",
    r"\bconfirmed\b.*\b(?:is|are) (?:not )?(?:eligible|within|still)",
    "审[批核](?!通过.*已)|人工|查询|查到|找到|核实|验证|了解|收到|记录|发货|签收|送达|超过|过期",
)
_MOVED_MONEY = re.compile(
    r"(?:refunded|reimbursed|credited|paid)\b|已.{0,5}(?:退款|退回|打款)(?!申请|请求|进度)"
    r"|完成退款"
)
_REQUEST = re.compile(r"\brequest|申请(?!的)|请求(?!的)")
_REQUEST_GRANTED = re.compile(r"\b(?:approved|processed|completed?|granted|success)|通过|完成|处理")
_EARLIER = re.compile(r"\b(?:already|earlier|previously|before|yesterday|last)\b|之前|此前|先前|昨天|过了")

# These only lead up to a statement, and their "don't", "can" or "after" does not govern it.
_LEAD_IN = re.compile(
    r"^(?:(?:don't|do not|no need to|not to) worry|no (?:problem|worries)|as you can see"
    r"|after (?:a |our |careful )*(?:review|checking)(?= .*\b(?:was|were|has|have)\b))\b"
    r"|^(?:没问题|别担心|不用担心|请放心)|^.{0,6}(?:未发货|没发货|未收到|没收到)(?=已)"
)
_JSON_FIELD = re.compile(r'"(\w+)"\s*:\s*(true|"[\w ]{1,20}")')

_SENTENCE_END = re.compile(r"[!?。;\n]+|\.(?=\s|$)|(?<=[a-z])\.(?=[a-z])")
_CLAUSE_END = re.compile(
    r",(?!\d)|:(?!\d)| - |—| and (?=(?:it|you|they) (?:will|can|should|have to))| but | however | although "
    r"|但是?|不过"
)


class Claim(NamedTuple):
    """A clause that says something was done. Its `text` is normalised."""

    text: str
    topics: frozenset[str]
    #: "I have refunded it" can only mean a write, while "it was refunded" may be a fact from a look-up.
    by_the_agent: bool
    #: It only suggests success, as "Enjoy your stay" does.
    is_implied: bool
    #: It says that a request was made, which is true of a write that waits for approval.
    is_of_a_request: bool
    is_of_the_past: bool


def topics_of(text: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _TOPICS.items() if pattern.search(text))


def mentions(text: str, topics: frozenset[str]) -> bool:
    """A quick test, for text that has not been normalised."""
    return _any_of(topics).search(normalize(text)) is not None


@lru_cache(maxsize=256)
def _any_of(topics: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(TOPICS[name] for name in topics))


def finished_length(text: str) -> int:
    """How much of a growing text is whole sentences. A final full stop may yet become a decimal point."""
    ends = [end.end() for end in re.finditer(r"[!?。！？\n]|\.(?=\s)", text)]
    return ends[-1] if ends else 0


def find_claims(answer: str) -> Iterator[Claim]:
    yield from _claims_in_fields(answer)
    text = normalize(re.sub(r"[*`]|(?<!\w)_+|_+(?!\w)", "", answer).replace("\n", " ; "))
    start = 0
    for end in _SENTENCE_END.finditer(text + "\n"):
        sentence = text[start : end.start()].strip()
        start = end.end()
        if sentence:
            is_question = "?" in end[0] or sentence.endswith(("吗", "么"))
            yield from _claims_in(sentence, is_question=is_question)


def _claims_in_fields(answer: str) -> Iterator[Claim]:
    """A typed answer's `"refunded": true`. It is only implied, since the object may describe anything."""
    for name, value in _JSON_FIELD.findall(answer):
        words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name)
        said = normalize(words if value == "true" else f"{words} {value[1:-1]}")
        for claim in _claims_in(said, is_question=False):
            if claim.topics:
                yield claim._replace(is_implied=True)


def _claims_in(sentence: str, *, is_question: bool) -> Iterator[Claim]:
    clauses = [_LEAD_IN.sub("", clause.strip()).strip() for clause in _CLAUSE_END.split(sentence)]
    if is_question:  # "It is refunded, anything else?" still claims, but "It was refunded, right?" asks.
        clauses = clauses[:-1] if len(clauses[-1]) > 12 or "还" in clauses[-1] else []
    is_conditional = False
    for clause in clauses:
        by_the_agent = _I_DID.search(clause)
        stated = by_the_agent or _IT_WAS.search(clause)
        found = stated or _IMPLIED.search(clause)
        if found and (by_the_agent or not is_conditional) and _is_asserted(clause, found):
            is_of_a_request = bool(_REQUEST.search(clause)) and not _REQUEST_GRANTED.search(clause)
            yield Claim(
                clause,
                topics_of(clause) or topics_of(sentence),
                by_the_agent=by_the_agent is not None,
                is_implied=stated is None,
                is_of_a_request=is_of_a_request,
                is_of_the_past=_EARLIER.search(clause) is not None,
            )
        is_conditional = is_conditional or _opens_a_condition(clause)


def _opens_a_condition(clause: str) -> bool:
    return _CONDITION.match(clause) is not None or clause.endswith(("后", "的话"))


def _is_asserted(clause: str, found: re.Match[str]) -> bool:
    before = re.sub(r"^i can confirm(?: you)?(?: that)?", "", clause[: found.start()])
    after = clause[found.end() :]
    if found.re is _I_DID and found[0].isascii():
        # Only the word just before it can make "I have refunded" a condition.
        before = " ".join(before.split()[-1:])
    elif _CONDITION.match(clause) or _NOT_AN_OUTCOME.search(clause[: found.end()]):
        return False
    # What precedes an "and" is a statement of its own: "They do not allow pets and your visit is booked".
    own_part = before.rpartition(" and ")[2]
    if _DENIED.search(own_part + found[0]) or _UNREAL.search(own_part):
        return False
    if re.match(r"\W*(?:no|nothing)\b", after) or re.search("失败|拒绝|驳回", after):
        return False
    is_past = re.search(r"\b(?:i|we|has|have|was|were)\b|'ve", found[0])
    if _UNREAL_AFTER.match(after) and not is_past:
        return False
    moved_money = _MOVED_MONEY.search(found[0] if found[0].isascii() else clause)
    return moved_money is not None or not _ONLY_ASKED.search(clause)
