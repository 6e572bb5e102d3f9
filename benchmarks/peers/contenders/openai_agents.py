import asyncio
import json

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from ..task import ANSWER, ARGUMENTS, PERSONA, QUESTION, new_id


class ScriptedModel(Model):
    def __init__(self, delay):
        self.delay = delay

    async def get_response(self, system_instructions, input, *others, **options):
        if self.delay:
            await asyncio.sleep(self.delay)
        if input[-1].get("type") == "function_call_output":
            text = ResponseOutputText(type="output_text", text=ANSWER, annotations=[])
            item = ResponseOutputMessage(
                id="1", type="message", role="assistant", status="completed", content=[text]
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call", call_id=new_id(), name="order_status", arguments=json.dumps(ARGUMENTS)
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *others, **options):
        raise NotImplementedError


def build(setup):
    set_tracing_disabled(True)
    model = ScriptedModel(setup.delay)
    if setup.url:
        from agents import OpenAIChatCompletionsModel
        from openai import AsyncOpenAI

        model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=setup.url, api_key="none"))
    agent = Agent(name="shop", instructions=PERSONA, model=model, tools=[function_tool(setup.tool)])

    async def async_turn():
        return (await Runner.run(agent, QUESTION)).final_output

    return lambda: Runner.run_sync(agent, QUESTION).final_output, async_turn
