"""Whether a shortcut covers a message whole. If it does not, the message is the model's.

A shortcut serves one plain request. Whatever else a message holds would go unanswered, or be acted against.
The cues lean towards standing back, since that costs one model call and a wrong shortcut costs a customer.
"""

import re
from collections.abc import Collection, Iterable

from ..core.text import HAN, normalize
from ..tools import Tool

LONGEST_MESSAGE = 1_000
_MOST_OTHER_WORDS = 9  # Beside a keyword. Three Chinese characters count as one word.


def _mixed(pattern: str) -> re.Pattern[str]:
    """A regex in which an English word may touch Chinese, and `\\W` is still only a mark or a space."""
    return re.compile(pattern.replace(r"\W", rf"[^\w{HAN}]"), re.ASCII)


def _either(english: str, chinese: str) -> re.Pattern[str]:
    return _mixed(rf"\b(?:{english})\b|{chinese}")


_PERSON = _either(
    r"(?:talk|speak|chat|connect|transfer|put me through|get me|give me)(?: me)?(?: to| with)? "
    r"(?:an? |the |your )?(?:real |live |actual )?(?:person|agent|some(?:one|body)|staff|customer service)"
    r"|human|(?:real|live|actual) (?:person|agent)|representative|operator|supervisor|manager|call me"
    r"|(?:want|need) an? (?:person|agent)|^(?:agent|person)(?= please|\W*$)|hand ?off|escalate",
    "人工(?!智能|费|湖)|真人|[转找叫接要]个?(?:客服|专员)|经理|主管|负责人|领导|给我[打回]个?电话",
)
_COMPLAINT = _either(
    r"complain\w*|unacceptable|ridiculous|disgust\w*|disgrace\w*|outrage\w*|furious|angry|upset|fed up"
    r"|terrible|horrible|awful|worst|useless|pathetic|rubbish|garbage|rude|disappoint\w*|frustrat\w*|sucks?"
    r"|scam\w*|fraud\w*|rip-? ?off|liars?|lied|stole\w*|wtf|damn\w*|fuck\w*|\w*shit\w*|crap\w*|stupid|a joke"
    r"|lawyer|sue|legal action|police|chargeback|compensat\w*|(?:third|fourth|fifth|\d+(?:rd|th)) time"
    r"|injur\w*|hurt|bleed\w*|blood|burn(?:ed|t|s)|on fire|caught fire|explod\w*|electric shock|poison\w*"
    r"|chok(?:e|ed|ing)|swallowed|allergic|rash|sick|hospital|unsafe|dangerous"
    r"|cut (?:my|his|her|our|their|a|the|me|him)",
    "投诉|举报|差评|垃圾(?![桶袋箱])|骗[子人钱]|欺[骗诈]|坑[人爹]|太差|很差|差劲|[太真好]烂|离谱|过分|气死"
    "|生气"
    "|失望|恶心|无语|什么[破态]|搞什么|[他你]妈的|滚(?![筒轮动])|律师|起诉|报警|消协|12315|曝光|赔偿|索赔"
    "|[受划割烫烧刮扎砸弄夹]伤|[划割扎]破|[划割烫扎]到|[流出]血|着火|起火|爆炸|漏电|中毒|过敏了"
    "|[住进送]了?医院",
)
_PROBLEM = _either(
    r"broken?|damaged|smashed|cracked|crushed|leak\w*|faulty|defective|torn|soaked|empty|mou?ldy|rotten|fake"
    r"|wrong|(?:is|are|was|were) missing|(?:not|n't|stopped) work\w*|(?:says|marked(?: as)?|shows) delivered",
    "[坏碎破裂漏烂]了|破损|损坏|[摔压]坏|[发寄送]错|[少漏]发|少了|假货|变质|发霉|质量问题|空的|显示已?签收",
)
_CONDITION = _either(
    r"if|unless|otherwise|or else|provided|as long as|in case|only (?:when|after|once)|depending|until"
    r"|(?:once|after|when) (?:it|you|they|the \w+) (?:is|has|have|arrives?|gets?|receives?|confirms?)",
    "如果|(?<![主只需重])要是|假如|假设|倘若|若是|的话(?![费题筒])|除非|否则|不然|万一|只要|前提|等.{1,12}再",
)
# These "if"s are courtesies, or mean "whether".
_NO_CONDITION = _either(
    r"if (?:at all )?possible|if you (?:can|could|would|please|don'?t mind)|if that'?s ok(?:ay)?"
    r"|(?:know|see|check|ask|asking|tell me|wonder|wondering|confirm|find out) if",
    "(?:如果|要是)?(?:可以|方便|可能)的话|如果(?:可以|方便)(?=,)",
)
_WITHDRAWAL = _either(
    r"no,? thanks?|no,? thank you|never ?mind|forget (?:it|that|about it)|changed my mind|just kidding"
    r"|on second thoughts?|scratch that|not (?:now|yet|anymore)(?=\W*$)|hold off|(?:rather|i'?ll|i will) keep"
    r"|(?<=[?,.] )(?:actually,? |wait,? )?(?:no|nope|don'?t|do not)(?=\W*$)",
    "(?<![计结核预打])算了|不用了|不必了|先不[用要了]|暂时不[用要]|开玩笑|(?<=[?,。])不[了要用]?\\W*$",
)

# Things that a customer asks to have done, each in its usual words.
_ACTIONS = [
    _either(r"refund\w*|return\w*|money back|reimburs\w*", "退"),
    _either(r"cancel\w*", "取消|撤销|注销"),
    _either(r"chang(?:e|ed|ing)|modify|reschedul\w*|exchang\w*|replac\w*|swap|update (?:my|the)", "改|换"),
    _either(r"delet\w*|remov\w*", "删"),
    _either(r"transfer\w*|pay", "转账|付款|支付"),
    _either(r"invoice|receipt", "发票"),
]
_NEGATED = re.compile(
    r"(?:\b(?:not|no|never|without)|n't|\bdont)(?: [\w']+){0,3} $"
    r"|(?:不[要用想需必]要?|(?<![特分区级类识差])别|无需|勿)[^,.;!?。 ]{0,2}$|不$"
)
# Of a write, these ask how it works or how it went. "Can I have a refund?" asks for it, and is not here.
_ENQUIRY = _either(
    r"what|when(?= (?:will|do|does|did|is|was|can)\b)|where|why|how|status|already|policy"
    r"|(?:^|(?<=[,.?!] ))(?:has|did|was|were|does|have (?:you|i|they)|am i|should i|do (?:i|you)"
    r"|is(?! it possible)|are(?! you able)|will(?! you))"
    r"|(?:got|received|requested|asked for|was promised|waiting (?:for|on)|thanks? (?:you )?for)"
    r" (?:a|the|my) (?:refund|cancellation|transfer|payment)"
    r"|(?:refund|cancellation|transfer|payment)(?: (?:for|of|on) \S+)? (?:has|hasn't|was|is|never|did\w*"
    r"|arrived)",
    "[了过][吗没么]|到账|到哪|进度|状态|多久|什么时候"
    "|几天能|怎么|如何|为什么|为啥|是否已|是不是已|有没有|政策|规则"
    "|已经?(?:申请|退|取消|转)|还没[退到]|退[款的钱]+.{0,8}(?:呢|没到|没收到)",
)

_CLAUSE_END = re.compile(
    r"(?<=[?!;。])|(?<=[,.])(?!\d)|\n"
    rf"|(?<=[{HAN}]) (?=[{HAN}])|(?<=[吗呢])(?=[{HAN}])|(?=另外|顺便|然后|并且|同时)"
    r"| (?=(?:and|but|also|then|plus|or)\b)"
)
_LINK = r"(?:(?:and|but|also|then|plus|or|so|now|oh|ok|okay|hi|hello|hey|btw|by the way|just|i'll)\b\W*)*"
_REQUEST = _mixed(
    rf"^{_LINK}(?:please \w|(?:what|when|where|which|who|why|how)(?:'?s)?\b"
    r"|(?:can|could|will|would|do|does|did|is|are|has|have|may|should) (?:i|you|we|it|there|my|the|this)\b"
    r"|(?:i|we)(?:'d| would)?(?: also)? (?:want|need|wanna|(?:(?<=d )|(?<=also ))like)\b"
    r"|(?:tell|show|give|send|let|check|track|find|get|add|cancel|refund|return|change|update|book|delete"
    r"|remove|close|open|make|email|call|ship|exchange|replace|pay|transfer|reset|apply|explain|recommend"
    r"|resend|freeze|block|upgrade|put|set|sign|unsubscribe|order (?:a|me|another|some|two))\b)"
    r"|\?|什么|哪|谁|多[少久长远高贵大钱]|几[点天个号时分]|怎[么样]|[有是]啥|咋|如何|是否|能否"
    r"|是不是|有没有|能不能|可不可以|(?:[吗呢么嘛]|..[不没])\W*$|告[诉知]|推荐|介绍|[帮给替]我|帮忙|麻烦"
    r"|(?<![申邀])请(?!问\W*$)|[查问找搜看]一?下|查[查询]|看看|想知道|想问|提供一?下|发给?我|我(?:还|也"
    r"|想)?要"
    r"|[还也]想|想?找一?[个家]|^(?:并且?|再|然后|同时|以?及)[把帮给查改退取换开发周的]"
)
# "I am looking for a hotel, can you recommend one?" is one search in two clauses.
_SEARCH = _either("looking for|recommend|suggest", "找|推荐(?!菜|的)|介绍|去处|好的?地方|哪[里家]")
# A clause of only these words points at the request beside it: "can you check?", 可以吗.
_EMPTY_WORDS = _mixed(
    r"\b(?:can|could|would|will|you|i|me|it|that|this|is|be|do|please|pls|help|check|look|into|tell|let|know"
    r"|for|have|a|an|the|my|with|need|want|to|some|possible|ok|okay|any|idea|news|update|what|about|and|so"
    r"|how|are|hi|hello|hey|there|thanks|thank|question|quick|just|now|order|number|id|out|find|right|s|asap"
    r"|done|going|on|happened|happening|mind|soon|quickly|today|like|d|if)\b"
    r"|可不可以|可以|知道|告诉|麻烦|推荐|介绍|谢谢|感谢|问题|订单号?|[你您]好|什么|合适|这样|没有|方便"
    r"|怎么[回办]事?"
    r"|尽快|处理|情况|[请问帮忙给我们你您能不行好查看找一下个家吗呢么吧呗啊呀哦嗯的了是在有那这想要亲对]"
    r"|\w*\d\w*|\W"
)
_BESIDES = _either(
    r"also|as well|additionally|by the way|btw|another (?:thing|question)|one more thing|while you'?re at it",
    "另外|顺便|此外|还有(?=,|就是|一?个问题)",
)
# Two things in one question: 地址和电话是多少, "what are the price and the size?"
_LIST = re.compile(
    rf"(?<=[{HAN}a-z\d])(?:(?<![颐共温暖缓柔总我])和(?![我你他她])|(?<![涉来普])及(?![时格])|与|、"
    r"|还有(?![哪什啥别其没多几])|跟(?![踪进我你]))(?=.)|哪.{1,6}哪|[它他]们.{0,3}的|两个.{0,4}的|分别"
)
_SECOND_THING = _mixed(r"^(?:and|plus) (?:the|my|your|its|their|a|an) (?:[\w-]+ ?){1,3}\W*$|^以?及")


def why_not_covered(message: str, about: Iterable[str] = (), *, writes: bool = False) -> str | None:
    """Why a shortcut for one request should leave this message to the model; None if it may answer.

    Args:
        about: The shortcut's own words, such as its name, keywords and tools. One that is about complaints
            does not stand back from a complaint, nor from a cue word that is part of its own phrase.
        writes: Whether it changes something. Then a question about that action is no request for it.
    """
    if len(message) > LONGEST_MESSAGE:
        return "the message is too long to be one plain request"
    own = _phrases(about)
    own_text = " | ".join(own)
    text = "\n".join(map(normalize, message.splitlines()))
    if _PERSON.search(own_text):
        return None  # Whatever else the message holds, the person will read it.
    if _PERSON.search(text):
        return "the customer asks for a person"
    if _COMPLAINT.search(text) and not _COMPLAINT.search(own_text):
        return "the message holds a complaint"
    if reason := _why_not_meant(text, own, writes):
        return reason
    return "the message holds a second request" if _has_second_request(text, own) else None


def why_not_asked_for(message: str, about: Iterable[str]) -> str | None:
    """Why a message that names one of these writes does not ask for it; None if it does, or names none."""
    own = _phrases(about)
    text = normalize(message[:LONGEST_MESSAGE])
    if any(action.search(text) for action in _actions_in(own)):
        return _why_not_meant(text, own, writes=True)
    return None


def why_not_by_keyword(message: str, about: Iterable[str]) -> str | None:
    """Why a keyword is too little to go by. A learned intent has weighed the whole message; a keyword has
    seen only itself, and is also in "cancel my order" and in "my order came broken"."""
    text = normalize(message)
    own = _phrases(about)
    actions = _actions_in(own)
    for action in _ACTIONS:
        if action not in actions and (found := action.search(text)) and not _is_negated(found):
            return f"the message is about {found[0]!r}"
    # For a refund or an exchange, what went wrong is the reason.
    if not actions and _PROBLEM.search(text) and not _PROBLEM.search(" | ".join(own)):
        return "the message reports a problem"
    for phrase in own:
        text = text.replace(phrase, " ")
    rest = _EMPTY_WORDS.sub(" ", text)
    words = len(re.findall("[a-z]{4,}", rest)) + len(re.findall(f"[{HAN}]", rest)) / 3
    return "the message says much else" if words > _MOST_OTHER_WORDS else None


def actions_named(message: str) -> dict[int, str]:
    """The actions that a message names, such as a refund: a number for each, and the word that named it."""
    text = normalize(message)
    found = {number: action.search(text) for number, action in enumerate(_ACTIONS)}
    return {number: each[0] for number, each in found.items() if each and not _is_negated(each)}


def may_write(tool: Tool, approval_tools: Collection[str] = ()) -> bool:
    if tool.effect is not None:
        return tool.effect != "read"
    return tool.name in approval_tools


def asks_for_a_person(message: str) -> bool:
    return _PERSON.search(normalize(message)) is not None


def _phrases(about: Iterable[str]) -> list[str]:
    return [phrase for each in about if (phrase := normalize(each.replace("_", " ")))]


def _actions_in(phrases: list[str]) -> list[re.Pattern[str]]:
    # The tool `update_address` has no article, which a customer's "update my address" has.
    text = " | ".join(phrases).replace("update", "change")
    return [action for action in _ACTIONS if action.search(text)]


def _is_negated(found: re.Match[str]) -> bool:
    before = found.string[max(found.start() - 40, 0) : found.start()]
    return _NEGATED.search(re.sub("[能可]不[能可]以?|要不要", "", before)) is not None


def _why_not_meant(text: str, own: list[str], writes: bool) -> str | None:
    if _cue(_WITHDRAWAL, text, own):
        return "the customer takes the request back"
    if _cue(_CONDITION, _NO_CONDITION.sub(" ", text), own):
        return "the request has a condition"
    if not writes:
        return None
    if any(_is_negated(found) for action in _actions_in(own) for found in action.finditer(text)):
        return "the request is negated"
    return "the customer asks about the action, not for it" if _cue(_ENQUIRY, text, own) else None


def _cue(pattern: re.Pattern[str], text: str, own: list[str]) -> bool:
    """A cue that is part of the shortcut's own phrase is what it is for."""
    return any(
        not any(found[0] in phrase and phrase in text for phrase in own) for found in pattern.finditer(text)
    )


def _has_second_request(text: str, own: list[str]) -> bool:
    clauses = [clause.strip() for clause in _CLAUSE_END.split(text) if _EMPTY_WORDS.sub("", clause)]
    requests = [clause for clause in clauses if _REQUEST.search(clause)]
    if any(_cue(_LIST, clause, own) for clause in requests or clauses):
        return True
    if any(_BESIDES.search(clause) or _SECOND_THING.match(clause) for clause in clauses[1:]):
        return True
    ours = [clause for clause in clauses if any(phrase in clause for phrase in own)]
    # The shortcut's own clause is a request even where it does not look like one, as in "order status".
    counted = requests if set(ours) & set(requests) else [*requests, *ours[:1]]
    searches = [clause for clause in counted if _SEARCH.search(clause)]
    return len(counted) - len(searches) + bool(searches) > 1
