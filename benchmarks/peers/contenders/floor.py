"""No framework: two bare `invoke` calls of the scripted model, plus the function."""

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from ..scripted import ScriptedModel
from ..task import PERSONA, QUESTION, order_status


def build(setup):
    model = ScriptedModel(delay=setup.delay)

    def opening():
        return [SystemMessage(PERSONA), HumanMessage(QUESTION)]

    def answered(messages, reply):
        call = reply.tool_calls[0]
        return [*messages, reply, ToolMessage(order_status(**call["args"]), tool_call_id=call["id"])]

    def turn():
        messages = opening()
        return model.invoke(answered(messages, model.invoke(messages))).content

    async def async_turn():
        messages = opening()
        return (await model.ainvoke(answered(messages, await model.ainvoke(messages)))).content

    return turn, async_turn
