import time

import pytest
from langchain_core.messages import AIMessage

from snowland_agent_base import (
    AgentAction,
    AnswerCache,
    BaseAgent,
    ConfigurationError,
    GraphAgent,
    Journal,
    KnowledgeBase,
    Middleware,
    Rule,
    VectorMemory,
    current_run,
)
from snowland_agent_base.testing import FakeChatModel, tool_call

from .conftest import lookup, refunding


def model():
    """Calls the tool that the message names, if any; each answer is new."""
    calls = {
        "balance": tool_call("balance"),
        "pay": tool_call("refund", order_id="A1", amount=1),
        "missing": tool_call("get_order", order_id="A0000"),
        "extra": tool_call("extra"),
    }

    def reply(messages):
        wanted = [calls[word] for word in messages[-1].content.split() if word in calls]
        return wanted[0] if wanted and messages[-1].type == "human" else f"answer {len(llm.requests)}"

    llm = FakeChatModel(reply)
    return llm


@pytest.fixture
def cached(build, shop):
    def cached(*rules, kind=BaseAgent, **options):
        agent = build(kind, model(), tools=shop.tools, **options)
        agent.add_rule(rules or AnswerCache())
        return agent

    return cached


def routes(agent, *texts, **options):
    return [agent.run(text, **options)["route"] for text in texts]


def test_the_same_question_is_answered_again_with_no_model_call(shop_agent, ask):
    agent = shop_agent(AnswerCache(ttl=3600), replies=["Two days."])
    ask(agent, "How long is delivery?", user_id="ann")
    result = ask(agent, "ｈow long is  delivery", user_id="ann")
    assert (result["answer"], result["route"], result["usage"]["model_calls"]) == ("Two days.", "cache", 0)
    assert agent.cache_stats()["answers"] == {"entries": 1, "max_entries": 10_000, "hits": 1, "misses": 1}


@pytest.mark.parametrize(
    ("first", "second"),
    [("开通自动续费", "关闭自动续费"), ("order 1001", "order 1002"), ("fee on 15", "fee on 1.5")]
    + [(text, text) for text in ("yes", "好的", "the second one", "A1001")],
)
def test_a_near_question_or_a_bare_reply_is_no_hit(cached, first, second):
    assert routes(cached(), first, second) == ["model", "model"]


def test_only_a_conversations_opening_is_stored_or_served(cached):
    agent = cached(AnswerCache(), Rule("hi", lambda text, ctx: text == "hi", AgentAction(final_answer="Hi.")))
    assert routes(agent, "about lamps", "the price?", thread_id="a") == ["model", "model"]
    assert routes(agent, "the price?", "the price?", thread_id="b") == ["model", "cache"]
    assert routes(agent, "about kettles", "the price?", thread_id="c") == ["model", "model"]
    routes(agent, "hi", "your hours?", thread_id="d", user_id="ann")
    assert routes(agent, "hi", "your hours?", thread_id="e", user_id="ann") == ["rule", "cache"]
    assert routes(agent, "the price?", history=[{"role": "system", "content": "In euros."}]) == ["model"]


@pytest.mark.parametrize("shared", [False, True])
def test_a_personal_answer_never_reaches_another_user(cached, shared):
    agent = cached(AnswerCache(shared=shared))
    agent.wiring.tools.everything()["balance"].cache_ttl = 60
    for text in ("balance please", "what is my name"):
        assert routes(agent, text, text, user_id="ann") == ["model", "cache"]
        assert routes(agent, text, user_id="bob") + routes(agent, text) == ["model", "model"]
    assert routes(agent, "balance please") == ["model"]  # Another guest.
    routes(agent, "your hours?", user_id="ann")
    assert routes(agent, "your hours?", user_id="bob") == ["cache" if shared else "model"]


def test_what_hooks_middleware_and_context_add_keeps_answers_apart(cached):
    class Context(BaseAgent):
        def _build_prompt_context(self, user_input, perception_result):
            return super()._build_prompt_context(user_input, perception_result) | {
                "to": current_run().user_id
            }

    class Persona(BaseAgent):
        def _build_system_prompt(self, user_input, perception_result):
            return f"You serve {current_run().user_id}."

    class Profile(Middleware):
        async def model(self, run, request, proceed):
            return await proceed(request.replace(system=f"You serve {run.user_id}."))

    agents = [cached(AnswerCache(shared=True), kind=kind) for kind in (Context, Persona, BaseAgent)]
    agents[2].use(Profile())
    for agent in agents:
        assert routes(agent, "the fees?", "the fees?", user_id="ann") == ["model", "cache"]
        assert routes(agent, "the fees?", user_id="bob") == ["model"]
        assert routes(agent, "the fees?", user_id="ann", context={"tier": "gold"}) == ["model"]


def test_an_answer_that_may_rest_on_memories_is_not_kept(cached):
    memory = VectorMemory()
    memory.add(["The delivery address is 12 Baker Street"], user_id="ann")
    agent = cached(AnswerCache(shared=True), memory=memory)
    for text in ("delivery address?", "what is my name"):
        assert routes(agent, text, text, user_id="ann") == ["model", "model"]


def test_an_answer_that_was_shown_a_users_journal_is_not_shared(cached):
    agent = cached(AnswerCache(shared=True))
    Journal(":memory:").attach(agent).record("system", "shipped", {"to": "12 Baker Street"}, user_id="ann")
    assert routes(agent, "the last parcel?", "the last parcel?", user_id="ann") == ["model", "cache"]
    assert routes(agent, "the last parcel?", user_id="bob") == ["model"]


@pytest.mark.parametrize("recall", ["memory", "journal"])
def test_a_cached_answer_does_not_outlast_what_the_user_tells(cached, recall):
    agent = cached(memory=VectorMemory() if recall == "memory" else None)
    if recall == "journal":
        Journal(":memory:").attach(agent)
    assert routes(agent, "Where do I live?", "Where do I live?", user_id="bob") == ["model", "model"]
    for user, fact in (("ann", "I am vegan"), ("li", "我对花生过敏")):
        said = ("How do I pick a snack?", "Do you sell hats?", "How do I pick a snack?")
        assert routes(agent, *said, fact, said[0], user_id=user) == [
            "model",
            "model",
            "cache",
            "model",
            "model",
        ]


@pytest.mark.parametrize(
    ("function", "effect"),
    [
        (lambda: "done", "write"),
        (lambda: "done", None),
        (lambda: current_run().variables.update(seen=True), "read"),
        (lambda: current_run().artifacts.update(chart=1), "read"),
        (lambda: 1 / 0, "read"),
    ],
)
def test_a_turn_that_wrote_failed_or_did_more_than_answer_is_never_cached(cached, function, effect):
    agent = cached()
    agent.register_tool("extra", function, effect=effect)
    assert routes(agent, "run extra", "run extra", user_id="ann") == ["model", "model"]


def test_a_cached_answer_skips_no_approval(cached):
    asked = []
    agent = cached(approval_tools=["balance"], approver=lambda request: not asked.append(request))
    routes(agent, "balance please", "balance please", user_id="ann")
    assert len(asked) == 2


def test_a_fallback_or_an_answer_cut_short_is_not_kept(shop_agent):
    cut = AIMessage("It takes", response_metadata={"finish_reason": "length"})
    agent = shop_agent(AnswerCache(), replies=[ValueError("down"), ValueError("down"), cut, cut, "Two days."])
    assert routes(agent, *["delivery time?"] * 4) == ["fallback", "fallback", "model", "cache"]


def test_a_hit_keeps_its_citations_and_passes_answer_middleware_once(shop_agent):
    class Sign(Middleware):
        async def answer(self, run, text, proceed):
            return await proceed(f"{text} --Bo")

    knowledge = KnowledgeBase()
    knowledge.add_documents([{"text": "Returns take 30 days.", "source": "returns.md"}])
    agent = shop_agent(AnswerCache(), replies=[tool_call("search_knowledge_base", query="returns"), "30."])
    agent.use(Sign()).set_knowledge_base(knowledge)
    results = [agent.run("returns?") for _ in range(2)]
    assert [(r["answer"], r["citations"]) for r in results] == [("30. --Bo", ["returns.md"])] * 2


def test_entries_expire_are_bounded_and_can_be_cleared(cached):
    agent = cached(AnswerCache(max_entries=2))
    assert routes(agent, "apples", "pears", "plums", "apples", "plums") == ["model"] * 4 + ["cache"]
    assert agent.cache_stats()["answers"]["entries"] == 2
    agent.clear_caches("answers")
    assert routes(agent, "plums") == ["model"]
    brief = cached(AnswerCache(ttl=0.01))
    routes(brief, "apples")
    time.sleep(0.02)
    assert routes(brief, "apples") == ["model"]


@pytest.mark.parametrize("options", [{"ttl": 0}, {"ttl": "1h"}, {"ttl": float("nan")}, {"max_entries": 0}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        AnswerCache(**options)


def test_a_write_drops_that_users_cached_reads_and_no_others(shop_agent, shop, ask):
    agent, reads = shop_agent(AnswerCache(), lookup(cache_ttl=60), refunding(), replies=model()), []
    agent.register_tool("extra", lambda: reads.append(1), effect="read", cache_ttl=60)

    def read(user):
        before = len(shop.calls), len(reads), len(agent.llm.requests)
        for text in ("where is A1001", "run extra"):
            ask(agent, text, user_id=user)
        return len(shop.calls) - before[0], len(reads) - before[1], len(agent.llm.requests) - before[2]

    assert [read("ann"), read("bob"), read("ann")] == [(1, 1, 2), (1, 1, 2), (0, 0, 0)]
    ask(agent, "refund 5 for A1001", user_id="ann")
    assert [read("bob"), read("ann")] == [(0, 0, 0), (1, 1, 2)]
    assert agent.cache_stats()["scenarios"]["hits"] == 2


def test_a_write_during_a_read_keeps_its_result_out(cached):
    agent = cached()
    agent.register_tool(
        "extra", lambda: agent.run("pay now", user_id="ann")["answer"], effect="read", cache_ttl=60
    )
    agent.run("run extra", user_id="ann")
    assert [stats["entries"] for stats in agent.cache_stats().values()] == [0, 0, 0]


def test_tool_results_are_kept_by_arguments_and_a_failure_is_not(shop_agent, shop):
    agent = shop_agent(lookup(cache_ttl=60), replies=["None."] * 2)
    routes(agent, "where is A1001", "A1001到哪了", "where is A1002", "where is A0000", "where is A0000")
    assert [call[1] for call in shop.calls] == ["A1001", "A1002", "A0000", "A0000"]


def test_guests_do_not_share_what_a_tool_read_for_their_thread(shop_agent):
    agent = shop_agent(lookup(slots=None, steps=["balance"], answer="{balance}", cache_ttl=60))
    assert [agent.run("where is it", thread_id=t)["answer"] for t in "ab"] == ["balance of a", "balance of b"]


def test_a_cached_step_still_passes_the_gate(shop_agent):
    gate = []
    agent = shop_agent(lookup(cache_ttl=60), replies=["Denied."], require_approval=lambda tool, given: gate)
    agent.run("where is A1001")
    gate.append("closed")
    result = agent.run("where is A1001")
    assert result["interrupted"] or result["answer"] == "Denied."


def test_variables_last_as_long_as_their_thread(build, shop, ask, tmp_path):
    def count(text, ctx):
        variables = current_run().variables
        variables["turns"] = variables.get("turns", 0) + 1
        return AgentAction(final_answer=str(variables["turns"]))

    def restarted():
        agent = build(GraphAgent, checkpointer=f"sqlite:///{tmp_path}/a.db")
        agent.add_rule(Rule("count", lambda text, ctx: True, count))
        return agent

    assert [ask(restarted(), "x", thread_id=thread)["answer"] for thread in "aab"] == ["1", "2", "1"]
