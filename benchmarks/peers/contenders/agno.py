import asyncio
import json
from dataclasses import dataclass

from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse

from ..task import ANSWER, ARGUMENTS, PERSONA, QUESTION, new_id


@dataclass
class ScriptedModel(Model):
    id: str = "scripted"
    delay: float = 0.0

    def invoke(self, messages, **options):
        if messages[-1].role == "tool":
            return ModelResponse(role="assistant", content=ANSWER)
        function = {"name": "order_status", "arguments": json.dumps(ARGUMENTS)}
        call = {"id": new_id(), "type": "function", "function": function}
        return ModelResponse(role="assistant", tool_calls=[call])

    async def ainvoke(self, messages, **options):
        if self.delay:
            await asyncio.sleep(self.delay)
        return self.invoke(messages)

    def _unused(self, *others, **options):
        raise NotImplementedError

    invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = _unused


def build(setup):
    model = ScriptedModel(delay=setup.delay)
    if setup.url:
        from agno.models.openai.like import OpenAILike

        model = OpenAILike(id="scripted", base_url=setup.url, api_key="none")
    agent = Agent(model=model, instructions=PERSONA, tools=[setup.tool], telemetry=False)

    async def async_turn():
        return (await agent.arun(QUESTION)).content

    return lambda: agent.run(QUESTION).content, async_turn
