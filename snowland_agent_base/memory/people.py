"""Whom a text speaks of besides the user, so that forgetting a fact spares another's fact of that kind."""

import re

from ..core.text import normalize

# One person to an entry. Chinese by whole words, since 友 and 夫 also stand in the names of streets.
_PEOPLE = """
    wife|wives|妻子|老婆|太太|媳妇 husband|丈夫|老公 partner|spouse|fiancee?|爱人|伴侣
    girlfriend|女朋友|女友 boyfriend|男朋友|男友 mother|mom|mum|母亲|妈 father|dad|父亲|爸 parent|父母
    sister|姐|妹 brother|哥|弟 daughter|女儿 son|儿子 child|children|kid|baby|孩子|小孩|宝宝
    grandmother|grandma|granny|奶奶|外婆|姥姥|祖母 grandfather|grandpa|爷爷|外公|姥爷|祖父 grandparent
    grandson|granddaughter|grandchild|grandchildren|孙子|孙女|外孙 aunt|auntie|阿姨|姑姑|姑妈|姨妈|婶
    uncle|叔叔|舅舅|伯父|伯伯 cousin|[表堂][哥姐弟妹] niece|nephew|侄子|侄女|外甥
    in-law|岳父|岳母|公公|婆婆 relative|亲戚 friend|朋友|闺蜜 boss|老板|上司 colleague|coworker|同事
    classmate|同学 roommate|flatmate|室友 neighbou?r|邻居 landlord|房东 dog|狗 cat|(?<![天熊])猫
""".split()  # noqa: SIM905
_PERSON = re.compile(
    "|".join(
        "({})".format("|".join(rf"\b{word}s?\b" if word.isascii() else word for word in person.split("|")))
        for person in _PEOPLE
    ),
    re.ASCII,
)
# "Alice's address", but neither "the user's address" nor "King's Road".
_OWNER = re.compile(
    r"\b(?!(?:user|customer|it|that|what|where|who|here|there|let|he|she|today|tomorrow)'s)([a-z]+)'s\b"
    r"(?! (?:road|rd|street|st|lane|avenue|ave|square|court|close|way|cross|park)\b)",
    re.ASCII,
)


def people_in(text: str) -> set[str]:
    text = normalize(text)
    known = {_PEOPLE[(found.lastindex or 1) - 1] for found in _PERSON.finditer(text)}
    return known | {name for name in _OWNER.findall(text) if not _PERSON.fullmatch(name)}
