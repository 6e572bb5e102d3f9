import asyncio

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from ..task import ANSWER, ARGUMENTS, PERSONA, QUESTION


def _model(setup):
    if setup.url:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=setup.url, api_key="none"))

    async def reply(messages, info):
        if setup.delay:
            await asyncio.sleep(setup.delay)
        called = messages[-1].parts[-1].part_kind == "tool-return"
        return ModelResponse(parts=[TextPart(ANSWER) if called else ToolCallPart("order_status", ARGUMENTS)])

    return FunctionModel(reply)


def build(setup):
    agent = Agent(_model(setup), instructions=PERSONA, tools=[setup.tool])

    async def async_turn():
        return (await agent.run(QUESTION)).output

    return lambda: agent.run_sync(QUESTION).output, async_turn
