"""Reading a customer's reply to "shall I go ahead?", in English and Chinese.

A false yes moves money, and a missed one only costs a model call. So every clause of a yes must be made of
words that are known to be harmless, or be a request for information. Anything unknown is `other`.
"""

import re
from difflib import get_close_matches
from typing import Literal

from ..core.text import HAN, normalize

Consent = Literal["yes", "yes_and_asks", "no", "other"]
_Clause = Literal["yes", "no", "polite", "asks", "other"]

MAX_REPLY_CHARACTERS = 400


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_YES = _words("""
    yes y yeah yea yeh yep yup yap ya yah yess aye ok okay okey k kk alright sure surely certainly absolutely
    definitely indeed affirmative agree agreed confirm confirmed approve approved accept accepted correct
    right exactly precisely proceed continue fine good great perfect perfectly excellent wonderful fantastic
    terrific awesome cool nice ideal lovely brilliant superb splendid amazing acceptable suitable accurate
    works work suits suit fits deal granted bingo true ye yeap super better valid excelent delightful
""")
_YES_PHRASE = re.compile(
    r"\b(?:go ahead|go on|go for it|carry on|do (?:it|that|so)|please do|that(?: i)?'?s it|got it|will do"
    r"|would do|of course|spot on|make it so|no problem|why not|sounds like a plan|that is it|nailed it"
    r"|(?:that'?s|that is|this is|it'?s|it is) what i (?:want|wanted|need|said|asked for)"
    r"|you have my (?:approval|permission)|(?:is|seems|seems to be) in order|make (?:the|that"
    r"|my) (?:reservation|booking)"
    r"|i (?:like|love|want|would like|'d like) (?:that|this|it))\b|[👍👌✅✔🆗]"
)
_HARMLESS = _words("""
    a about ahead all and appreciate appreciated are as be book by can completely details do does everything
    for get got have has help i i'd i'll i'm im information info is it it'll it's its just kindly let's lets
    like look looks lot me much my now oh ah please pls plz pretty quite really reserve said seems should sir
    so sound sounds such super thank thanks thankyou thx cheers that that'd that'll that's thats the then
    these thing this those to too totally us very want wanted we well what will with would you you're you've
    your again both them madam man plan idea choice buy go out also need needs still
    finally of on schedule into booking reservation purchase request requested requesting procedure may
    approval permission gotten am detail here seem enough asked wish needed happy glad
""")
_OFTEN_MISTYPED = ("correct", "please", "thats", "thanks", "perfect", "sounds", "confirmed")
_NO = _words("no n nope nah negative never don't dont not stop cancel decline nevermind forget leave")
_WITH_NO = _words("mind way anymore thanks longer")
# These sound like a yes, and are often a polite no or a sneer.
_NOT_QUITE_YES = re.compile(
    r"\byeah,? right\b|\bi(?:'m| am|m) (?:all )?(?:good|fine|ok|okay|alright)\b(?! with)|\bgood one\b"
    r"|\bone more(?! (?:thing|question))|\b(?:just|the) one\b|\bi(?:'ll| will| (?:need|have|want|wish) to"
    r"|'d like to) (?:confirm|do|get|look)\b"
    r"|\bwe(?:'re| are) (?:all )?(?:good|fine|ok|okay)\b(?! with| to go)|\bso what\W*$|[.…]\s*\?"
    r"|\b(?:it|that)(?:'s| is|s) (?:ok|okay|fine|alright),? really\b"
    r"|确认一?下|再确认|你好|您好|(?:好|行|对|可以)了(?![吧啊])|[对是]吧|是这样[啊呀哦]"
    r"|(?<![请烦])[你您](?:真的?)?确[定认]|(?:理|款|作|行|认)中"
)
# Chat has few question marks, so a question is also known by the order of its words.
_WORDED_AS_A_QUESTION = re.compile(
    r"(?:are|is|was|were|does|did|has|should|shall|can|could|may|will|would) (?:you|i|we|it|that|this|these"
    r"|those|the|my|everything|\S*\d)(?!\w*')|(?:do|have) (?:you|i|we)\b|what (?:is|are|do|will|would)\b"
    r"|you sure\b(?! d)|sure about\b"
)
# Here a word of agreement is only part of a sentence about something else, as in "I need the correct form".
_NO_AGREEMENT = re.compile(
    r"\bright now\b"
    r"|\b(?:need|needs|want) (?:approval|permission|(?:the|a) (?:better|correct|right|valid)"
    r" (?:deal|details?|info\w*))\b.*|\bi(?:'ll| will| may| should| have to| am at|'m at)"
    r" (?:work|continue|confirm|go on|be fine)\b(?! with)|\bconfirm the (?:details?|info\w*)"
)
_ASKS = re.compile(
    r"(?:what|what's|whats|when|where|where's|which|who|who's|whose|how|how's|is|are|was|were|does|did|has"
    r"|do (?:they|you|i|we)|will(?! you)|whether|(?:in|at|from|within|to|by) (?:what|which"
    r"|how))\b(?! about\b)"
    r"|(?:i (?:wonder|was wondering)|if you (?:could|can) tell me)\b"
    r"|(?:(?:the|their|its|total|and|or|street|phone|contact|number|address|cost|price|duration|rating"
    r"|please)\b ?)+\??$"
    r"|(?:(?:can|could|would|will|may) (?:you|i|we) )?(?:please |also |just |kindly )*"
    r"(?:tell me|help me check|let me know|find out|check|know|ask|confirm (?:the|whether|if)|inform me"
    r"|say)\b"
    r"|(?:i|i'd|we) (?:would |also |just )*(?:want|need|like|wanted|wish) to (?:know|ask|find out)\b"
    r"|(?:(?:can|could|would|will|may) (?:you|i|we) |i(?:'d| would)? )?(?:please |also |just |kindly )*"
    r"(?:give|get|grab|provide|find|have|share|send|show|need|want|like)\b.{0,40}"
    r"\b(?:number|address|ratings?|price|cost|timing|details|contact|phone|status|receipt|name|location"
    r"|rate|stations?|time)\b"
)
_LEAD_IN = re.compile(
    r"^(?:(?:and|also|so|now|please|plus|then|btw|by the way|oh|just|quick question)\b[ ,]*)*"
)
# Where a request for information starts, if no punctuation shows it.
_ASKING_STARTS = re.compile(
    r" (?=(?:and |also )?(?:(?<!is )(?<!'s )(?<!ly )what|when|where|which|who|how|can you|could you|tell me"
    r"|do they|does|let me know|get me|give me)\b|(?:and|also) (?:please|i|can|may)\b)"
)
_CHANGES = re.compile(
    r"\b(?:but|instead|rather|actually|however|though|unless|only|except|change|changed|switch|make it|other"
    r"|another|different|wait|hold|first|before (?:you|we|that|i)|sorry|not(?<!or not)|no|don't|dont|wrong"
    r"|possible|sure|cancel"
    r"|too late|back out|call it off|undo|reverse|withdraw|what if|keep (?:it|the|them|my)"
    r"|stop|mean|provided|as long as|joke|kidding|serious|crazy)\b|n't\b"
)
_CONDITION = re.compile(
    r"(?<!know )(?<!me )(?<!out )(?<!check )(?<!ask )(?<!and )(?<!wonder )\bif\b(?! you (?:could|can) tell)"
)

_CHINESE = re.compile(f"[{HAN}]")
_CHINESE_YES = re.compile(
    "没问题|没有问题|没错|没毛病|不错|就这样|就这么办|就这么着|可以|确认|确定|同意|继续|正确|无误|当然|批准"
    "|需要"
    "|退吧|办吧|执行|提交|办理|妥|是|对|好|行|嗯|恩|要|中|成|okay|ok|yes"
)
_CHINESE_HARMLESS = re.compile(
    "谢谢|多谢|感谢|麻烦|辛苦|拜托|帮我|帮忙|给我|赶紧|尽快|马上|直接|现在|立即|信息|这样|这个|完全|非常"
    "|一下|一次"
    "|操作|处理|[的啊呀吧了哦噢喔哒滴嘞咧啦哈哇呗请您你我就那都很太再办退快点亲]"
)
_CHINESE_NO = re.compile(
    "不用|不要|不需要|不同意|不确认|不可以|不行|不对|不是|不退|不办|不必|不想|不好|算了|取消|拒绝|先别|暂时"
    "|先|别|不|否"
)
_CHINESE_ASKS = re.compile("什么时候|啥时候|何时|多久|多长时间|多少|几天|几点|哪|怎么查|会.*吗|有.*吗|告诉我")
_CHINESE_CHANGES = re.compile(
    "但|不过|可是|改|换|别|不要|不用|先|等|如果|要是|除非|只|另一|另外的|其他|其它|取消|错|不对|能不能"
    "|可不可以|撤|反悔|再说"
)

_EXPLICIT = re.compile(
    r"\b(?:y|ye[sap]h?|yup|confirm\w*|go ahead|do it|please do|again|proceed)\b|是|要|确[认定]|再|继续"
)

_CHINESE_FOR = {"refund": "退款", "pay": "支付 付款", "transfer": "转账"}

_CLAUSE = re.compile(r"(?:[^.,!?;:。、~…\n]|(?<=\d)[.,:](?=\d))+[?]*")
_WORD = re.compile(r"[\w']+(?:[.,]\d+)*")


def read_consent(reply: str, asked: str = "", *, explicit: bool = False) -> Consent:
    """A yes may repeat words of `asked`, as in "yes, refund A1001"; any other value makes it `other`.

    With `explicit`, words that may only acknowledge, such as "OK" and 好的, are not enough.
    """
    if len(reply) > MAX_REPLY_CHARACTERS:
        return "other"
    text = normalize(reply.replace("\n", ". "))
    if _NOT_QUITE_YES.search(text):
        return "other"
    text = re.sub(r"one more (?:thing|question)", "", text)
    asked = normalize(asked)
    # A tool with no Chinese title is asked about by its English name, and the reply is still 确认退款.
    for name, words in _CHINESE_FOR.items():
        if re.search(rf"执行:{name}\b", asked):
            asked += f" {words}"
    kinds: list[_Clause] = []
    for clause in _CLAUSE.findall(text):
        clause = clause.strip()
        is_one_question = _ASKS.match(_LEAD_IN.sub("", clause))
        for part in [clause] if is_one_question else _ASKING_STARTS.split(clause, maxsplit=1):
            kinds.append(_kind_of(part, asked))
    said = [kind for kind in kinds if kind != "polite"]
    if said and set(said) == {"no"}:
        return "no"
    if not said or said[0] != "yes" or "no" in said or "other" in said:
        return "other"
    if explicit and not _EXPLICIT.search(text):
        return "other"
    return "yes_and_asks" if "asks" in said else "yes"


def _kind_of(clause: str, asked: str) -> _Clause:
    if _CHINESE.search(clause):
        return _chinese_kind(clause.replace(" ", ""), asked)
    is_question = clause.endswith("?") or bool(_WORDED_AS_A_QUESTION.match(_LEAD_IN.sub("", clause)))
    rest, phrases = _YES_PHRASE.subn(" ", _NO_AGREEMENT.sub(" ", clause))
    words = {_respelt(word) for word in _WORD.findall(rest)}
    has_other_signs = re.search(r"[^\w\s'?\"$¥€£#()\-\ufe0f🏻-🏿😊🙂🙏]", rest) is not None
    repeated = set(map(_respelt, _WORD.findall(asked))) - (_NO - {"cancel"}) - {"or", "if", "but", "only"}
    is_plain = not (clause.endswith("?") or has_other_signs)
    if is_plain and is_question and words <= _HARMLESS | repeated and not phrases:
        return "polite"  # "Yes, can you book it" only repeats the request.
    if is_plain and not is_question and words <= _YES | _HARMLESS | repeated:
        if phrases or words & _YES:
            return "yes"
        return "other" if "cancel" in words and len(words) == 1 else "polite"
    if is_question and not clause.endswith("?") and words & _YES and words <= _YES | _HARMLESS | repeated:
        return "other"  # "OK, are you sure" still has doubts.
    if words & _NO and words <= _NO | _WITH_NO | _HARMLESS and not is_question:
        return "no"
    if _CHANGES.search(clause) or _CONDITION.search(clause):
        return "other"
    if _ASKS.match(_LEAD_IN.sub("", clause)) and (len(words) > 1 or is_question):
        return "asks"
    return "other"


def _respelt(word: str) -> str:
    """A slip in one of the usual words. No word that refuses is that close to any of them."""
    if len(word) < 5 or word in _YES or word in _HARMLESS:
        return word
    alike = [each for each in _OFTEN_MISTYPED if each[0] == word[0] and abs(len(each) - len(word)) < 2]
    return next(iter(get_close_matches(word, alike, 1, 0.8)), word)


def _chinese_kind(clause: str, asked: str) -> _Clause:
    if _CHINESE_ASKS.search(clause):
        if _CHINESE_CHANGES.search(clause):
            return "other"
        return "asks"
    if re.search("[吗呢?]|(?<!这)么", clause):
        return "other"
    rest, yeses = _CHINESE_YES.subn("", _without_repeated(clause, asked))
    if not re.sub(r"[👍👌🏻-🏿😊🙂🙏¥$]", "", _CHINESE_HARMLESS.sub("", rest)):
        if yeses or _CHINESE_YES.search(clause):
            return "yes"
        return "other" if "取消" in clause else "polite"
    rest, noes = _CHINESE_NO.subn("", _without_repeated(clause, asked))
    return "no" if noes and not _CHINESE_HARMLESS.sub("", rest) else "other"


def _without_repeated(clause: str, asked: str) -> str:
    """The clause less the values, and the Chinese words of two characters, that the question holds too."""
    values = set(re.findall(r"[a-z0-9]+(?:\.\d+)?", asked))
    clause = re.sub(
        r"([a-z0-9]+(?:\.\d+)?)[元块]?", lambda found: "" if found[1] in values else found[0], clause
    )
    pairs = {asked[at : at + 2] for at in range(len(asked) - 1)}
    for pair in sorted(pairs):
        if re.fullmatch(f"[{HAN}]{{2}}", pair) and not re.search("[不别否没]", pair):
            clause = clause.replace(pair, "")
    return clause
