import sqlite3

from langchain.agents import create_agent

from ..scripted import ScriptedModel
from ..task import PERSONA, QUESTION, new_id


def build(setup):
    model, saver = ScriptedModel(delay=setup.delay), None
    if setup.url:
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="scripted", base_url=setup.url, api_key="none")
    if setup.database:
        from langgraph.checkpoint.sqlite import SqliteSaver

        saver = SqliteSaver(sqlite3.connect(setup.database, check_same_thread=False))
    agent = create_agent(model, [setup.tool], system_prompt=PERSONA, checkpointer=saver)

    def request():
        config = {"configurable": {"thread_id": new_id()}} if saver else None
        return {"messages": [("user", QUESTION)]}, config

    async def async_turn():
        return (await agent.ainvoke(*request()))["messages"][-1].content

    return lambda: agent.invoke(*request())["messages"][-1].content, async_turn
