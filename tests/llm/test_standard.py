from langchain_tests.unit_tests import ChatModelUnitTests

from snowland_agent_base.llm import CompatibleChatModel


class TestStandard(ChatModelUnitTests):
    @property
    def chat_model_class(self):
        return CompatibleChatModel

    @property
    def chat_model_params(self):
        return {"model": "qwen-plus", "base_url": "http://127.0.0.1/v1"}
