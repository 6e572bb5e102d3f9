"""Our agents, with timeouts and validation on as they always are. A variant switches one more thing on."""

import itertools

from snowland_agent_base import BaseAgent, Middleware

from ..scripted import ScriptedModel
from ..task import PERSONA, QUESTION, finishers, new_id


class PassThrough(Middleware):
    async def input(self, run, text, proceed):
        return await proceed(text)

    async def model(self, run, request, proceed):
        return await proceed(request)

    async def tool(self, run, call, proceed):
        return await proceed(call)

    async def answer(self, run, text, proceed):
        return await proceed(text)


def _model(setup):
    if setup.url:
        from snowland_agent_base import build_llm

        return build_llm("scripted", base_url=setup.url, api_key="none")
    if setup.variant == "callback":
        from langchain_core.callbacks import BaseCallbackHandler

        handler = BaseCallbackHandler()
        handler.run_inline = True
        return ScriptedModel(delay=setup.delay, callbacks=[handler])
    return ScriptedModel(delay=setup.delay)


def _everything(setup):
    """spaCy's model, memory in a Chroma folder, SQLite, the event log and the check of claims.

    Each turn is a new user's or, for `regulars`, that of one of 20 users with 50 memories each to recall.
    """
    from snowland_agent_base import GraphAgent, VectorMemory
    from snowland_agent_base.testing import FakeEmbeddings

    memory = VectorMemory(FakeEmbeddings(), f"{setup.database}.memory")
    agent = GraphAgent(_model(setup), system_prompt=PERSONA, memory=memory, checkpointer=setup.database)
    agent.register_tool("order_status", setup.tool)
    finishers.append(agent.flush)
    users = iter(new_id, None)
    if setup.variant == "regulars":
        regulars = [new_id() for _ in range(20)]
        for user in regulars:
            memory.add([f"My order B{number} was a lamp" for number in range(50)], user_id=user)
        users = itertools.cycle(regulars)

    def turn():
        # The number makes each exchange a new memory.
        result = agent.run(f"{QUESTION} Ticket {new_id()}", thread_id=new_id(), user_id=next(users))
        assert not result["degraded"], result["degraded"]
        return result["answer"]

    if not any(
        entity["label"] == "GPE" for entity in agent.perception.perceive("I live in Paris")["entities"]
    ):
        raise SystemExit("This row needs spaCy's model: python -m spacy download en_core_web_sm")
    return turn, None


def build(setup):
    if setup.variant in ("everything", "regulars"):
        return _everything(setup)
    kind, options = BaseAgent, {"system_prompt": PERSONA, "use_perception": setup.variant == "perception"}
    if setup.database:
        from snowland_agent_base import GraphAgent

        kind, options["checkpointer"] = GraphAgent, f"sqlite:///{setup.database}"
    if setup.variant == "memory":
        from snowland_agent_base import VectorMemory
        from snowland_agent_base.testing import FakeEmbeddings

        options["memory"] = VectorMemory(FakeEmbeddings())
    agent = kind(_model(setup), **options)
    agent.register_tool("order_status", setup.tool, effect="write" if setup.variant == "write" else None)
    if setup.variant == "middleware":
        for _ in range(5):
            agent.use(PassThrough())
        agent.on(lambda event: None)

    def address():
        # A new user each time, or the memory would be a duplicate and the write a repeat.
        user_id = new_id() if setup.variant in ("memory", "write") else None
        return {"thread_id": new_id() if setup.database else None, "user_id": user_id}

    async def async_turn():
        return (await agent.arun(QUESTION, **address()))["answer"]

    return lambda: agent.run(QUESTION, **address())["answer"], async_turn
