import pytest

from snowland_agent_base import BaseAgent
from snowland_agent_base.memory import VectorMemory, memory_tools
from snowland_agent_base.testing import tool_call

from .support import HashedWords

OTHERS = [
    "I have two cats",
    "My order A1001 arrived late",
    "我每天早上跑步",
    "The invoice goes to accounting",
]
CORRECTIONS = [
    ("My address is 12 Elm Street", "My address is 9 Oak Road, Boston", "What is my address?"),
    ("I live in Paris", "I moved to Berlin last week", "Where do I live?"),
    ("My shipping address is 12 Elm Street", "I've moved, send things to 9 Oak Road", "shipping address"),
    ("My phone number is 555-0100", "Actually my new number is 555-0199", "what's my phone number?"),
    ("My phone is 555-0100", "My new number is 555-0199", "what is my phone number"),
    ("我的手机是13800000000", "我的新号码是13911111111", "我的手机号是多少"),
    ("My favourite colour is blue", "These days my favourite colour is a deep green", "favourite colour"),
    ("I am vegetarian", "I am no longer vegetarian, I eat fish and chicken", "Am I vegetarian?"),
    ("I work at Acme", "I changed jobs and joined Globex", "Where do I work?"),
    ("I prefer contact by email", "Please contact me by phone instead", "How do I prefer to be contacted?"),
    ("The user's shoe size is 42", "The user's shoe size is 43", "Which shoe size should I order?"),
    ("我的地址是北京市朝阳区建国路1号", "我搬家了，新地址是上海市浦东新区世纪大道100号", "我的地址是什么？"),
    ("我住在杭州", "我上个月搬到成都了", "我住在哪里"),
    ("我的手机号是13800000000", "我换号了，手机号改成13911111111", "我的电话是多少"),
    ("我喜欢喝咖啡", "我现在不喝咖啡了，改喝绿茶", "我喜欢喝什么"),
]


@pytest.fixture(params=["words", "vectors"])
def memory(request):
    return VectorMemory(HashedWords() if request.param == "vectors" else None)


def exchange(message, answer="Noted."):
    return f"User: {message}\nAssistant: {answer}"


@pytest.mark.parametrize("form", [str, exchange])
def test_a_correction_comes_ahead_of_the_fact_it_replaces(memory, form):
    for user, (old, new, query) in enumerate(CORRECTIONS):
        memory.add(map(form, [old, *OTHERS[:2], new, *OTHERS[2:]]), user_id=str(user))
        assert memory.search(query, 1, user_id=str(user)) == [form(new)]


def test_a_correction_is_found_in_a_long_history(memory):
    chatter = [f"Parcel {number} was left at the depot on day {number % 7}" for number in range(90)]
    memory.add([*chatter[:30], "I live in Paris", *chatter[30:60], "I moved to Berlin", *chatter[60:]])
    assert memory.search("Where do I live?", 2) == ["I moved to Berlin", "I live in Paris"]


def test_a_retraction_belongs_to_the_turn_before_it(memory):
    memory.add(["My flat is number 12", "Sorry, I meant 21", *OTHERS])
    assert memory.search("which flat?", 2) == ["Sorry, I meant 21", "My flat is number 12"]


@pytest.mark.parametrize(
    ("wanted", "later", "query"),
    [
        ("My sister's name is Ann", "My dog's name is Rex", "What is my sister's name?"),
        ("Order 1001 is a lamp", "Order 1002 is a desk", "What is order 1001?"),
        ("Order 1001 is a lamp", "Order 1002 is now a lamp", "What is order 1001?"),
        ("My sister lives in Rome", "I moved to Berlin", "Where does my sister live?"),
        ("My email address is ann@example.com", "I moved to Berlin", "What is my email address?"),
        ("My address is 12 Elm Street", "My new email address is ann@example.com", "What is my address?"),
        ("我的邮箱地址是ann@example.com", "我搬到成都了", "我的邮箱地址是什么"),
        ("I am allergic to peanuts", "I have a new bicycle", "any allergy?"),
        ("我女儿的生日是五月三日", "我妻子的生日是八月九日", "我女儿的生日是哪天"),
    ],
)
def test_a_later_fact_about_something_else_replaces_nothing(memory, wanted, later, query):
    memory.add([wanted, later])
    assert memory.search(query, 1) == [wanted]


def test_a_fact_stated_again_is_current_again(memory):
    for city in ("Paris", "Berlin", "Paris"):
        memory.add(f"I live in {city}")
    assert memory.search("where do I live") == ["I live in Paris", "I live in Berlin"]


def test_a_given_date_decides_which_is_later(memory):
    memory.add(["I live in Paris", "I live in Berlin"], [{"date": "2024-05-01"}, {"date": "2021-01-01"}])
    assert memory.search("where do I live", 1) == ["I live in Paris"]
    assert memory.list()[0]["date"] == "2021-01-01T00:00:00+00:00"


@pytest.mark.parametrize(
    ("fact", "question", "answer"),
    [
        ("My address is 12 Elm Street", "What is my address", "I cannot find your address, try {}."),
        ("我的地址是建国路1号", "我的地址是什么", "没有找到您的地址，第{}次。"),
    ],
)
def test_questions_and_their_answers_do_not_crowd_out_the_fact(memory, fact, question, answer):
    memory.add([exchange(fact), *(exchange(f"{question} {n}?", answer.format(n)) for n in range(40))])
    assert memory.search(question)[0] == exchange(fact)


def test_a_repeated_message_is_recalled_once_with_its_latest_answer(memory):
    memory.add(
        [exchange("Where is parcel 7?", place) for place in ("Packed.", "On the van.", "At your door.")]
    )
    assert memory.search("Where is parcel 7?") == [exchange("Where is parcel 7?", "At your door.")]


def test_the_turn_that_answers_is_found_by_the_question_before_it():
    memory = VectorMemory()
    memory.add([*(f"note {n}" for n in range(30)), "Which instrument do you play?", "The cello.", "note"])
    assert "The cello." in memory.search("instrument", 2)


def test_vectors_find_what_words_miss():
    memory = VectorMemory(HashedWords())
    memory.add(["My car is red", *OTHERS])
    assert memory.search("automobile", 1) == ["My car is red"]


@pytest.mark.parametrize(("order", "left"), [("A1003", ["A1001", "A1002"]), ("A1001", ["A1002"])])
def test_forgetting_one_order_erases_no_other(memory, build, order, left):
    memory.add([f"My order {number} was late" for number in ("A1001", "A1002")])
    replies = [tool_call("forget", fact=f"order {order} was late"), "Done."]
    build(BaseAgent, replies, tools=memory_tools(memory)).run("Forget that")
    assert [entry["text"].split()[2] for entry in memory.list()] == left


ADDRESSES = {
    "own": "My address is 12 Elm Street",
    "own, earlier": "The user's address is 3 King's Road",
    "own, told": exchange("Where do I live?", "Your address is 12 Elm Street."),
    "own, in Chinese": "我住在友谊路5号",
    "mother": "My mother's address is 9 Oak Road",
    "aunt": exchange("Can you send it to my aunt? The address is 14 Elm Street"),
    "sister, told": exchange("Where does it go?", "To your sister's address, 16 Elm Street."),
    "in-law": "My wife's mother lives at 7 Pine Lane",
    "alice": "Alice's address is 8 Birch Close",
    "grandmother": "我外婆住在建国路1号",
    "wife": "我老婆住在中山路2号",
}
OWN = {name for name in ADDRESSES if name.startswith("own")}


def forget(build, memory, fact):
    agent = build(BaseAgent, [tool_call("forget", fact=fact), "Done."], tools=memory_tools(memory))
    return agent.run("Forget that")["steps"][0]["observation"]["result"]


@pytest.mark.parametrize(
    ("fact", "erased"),
    [
        ("address", OWN),
        ("我的地址", OWN),
        ("my mother's address", {"mother"}),
        ("Alice's address", {"alice"}),
        ("老婆的地址", {"wife"}),
        ("9 Oak Road", {"mother"}),
        ("my brother's address", set()),
    ],
)
def test_forgetting_one_persons_address_erases_no_others(memory, build, fact, erased):
    memory.add(list(ADDRESSES.values()))
    forget(build, memory, fact)
    left = {entry["text"] for entry in memory.list()}
    assert {name for name, text in ADDRESSES.items() if text not in left} == erased


def test_the_model_is_told_what_forget_kept(memory, build):
    assert "nothing was erased" in forget(build, memory, "address")
    memory.add(["I live at 12 Elm Street with my wife", *OTHERS])
    assert "erased: 0. Kept, because they also speak of someone else: 1." in forget(build, memory, "address")
    assert forget(build, memory, "address with my wife") == "Memories erased: 1."


@pytest.mark.parametrize(
    ("fact", "text"), [("Bob's address", "Bob lives at 4 Ash Way"), ("my car's plate", "My car plate is XY")]
)
def test_an_owner_may_be_written_without_the_possessive(memory, build, fact, text):
    memory.add([text, ADDRESSES["own"]])
    forget(build, memory, fact)
    assert [entry["text"] for entry in memory.list()] == [ADDRESSES["own"]]
