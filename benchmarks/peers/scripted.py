"""The scripted LangChain model that the floor, `create_agent` and our agents share."""

import asyncio

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from .task import ANSWER, ARGUMENTS, new_id


class ScriptedModel(BaseChatModel):
    delay: float = 0.0

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if messages[-1].type == "tool":
            reply = AIMessage(ANSWER)
        else:
            reply = AIMessage("", tool_calls=[{"name": "order_status", "args": ARGUMENTS, "id": new_id()}])
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        if self.delay:
            await asyncio.sleep(self.delay)
        return self._generate(messages)
