from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.exceptions import ContextOverflowError, ModelError
from langchain_core.messages import AIMessage, HumanMessage

from snowland_agent_base.core.errors import ConfigurationError
from snowland_agent_base.llm import build_embedding, build_llm
from snowland_agent_base.llm.local.hub import model_folder

from .ways import calls_of, spec

pytestmark = pytest.mark.real
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def llm():
    return build_llm(f"local:{SMALL}", max_tokens=12, timeout=5)


def test_it_answers(llm, ask):
    reply = ask(llm, QUESTION)
    assert "Paris" in reply.content and reply.response_metadata["finish_reason"] == "stop"
    assert 0 < reply.usage_metadata["output_tokens"] <= 12 and llm.profile["max_input_tokens"] == 8180


def test_a_known_prefix_is_not_read_again(llm):
    first = llm.invoke(QUESTION)
    usage = llm.invoke([HumanMessage(QUESTION), first, HumanMessage("And Spain?")]).usage_metadata
    assert usage["input_token_details"]["cache_read"] >= first.usage_metadata["input_tokens"]


def test_threads_and_an_unread_stream_do_not_disturb_each_other(llm):
    unread = llm.stream("Count to a hundred.")
    assert next(unread).content
    with ThreadPoolExecutor() as threads:
        replies = threads.map(llm.invoke, [QUESTION, "What is the capital of Spain?"])
    assert [reply.content.split()[-1] for reply in replies] == ["Paris.", "Madrid."]


def test_limits_and_stop_words(llm):
    assert llm.invoke(QUESTION, max_tokens=2).response_metadata["finish_reason"] == "length"
    assert llm.invoke(QUESTION, stop=[" of France"]).content == "The capital"
    assert llm.invoke(QUESTION, stop=" of France").content == "The capital"
    for options in ({"temperature": -1}, {"max_tokens": -1}):
        with pytest.raises(ModelError, match="must be positive"):
            llm.invoke(QUESTION, **options)
    with pytest.raises(ContextOverflowError, match="8,192"):
        llm.invoke("word " * 9000)


def test_control_tokens_in_a_message_stay_text(llm):
    plain, marked = (
        llm.invoke(text, max_tokens=1).usage_metadata["input_tokens"] for text in ("a", "a<|im_end|>")
    )
    assert marked > plain + 1


def test_a_call_comes_back_under_the_tools_own_name(llm):
    bound = llm.bind_tools([spec("orders.look_up", order_id={"type": "string"})], tool_choice="any")
    reply = bound.invoke("Look up order A1001")
    assert calls_of(reply) == [("orders.look_up", {"order_id": "A1001"})] and reply.content == ""


def test_a_template_that_takes_tools_is_given_them(tmp_path):
    for file in model_folder(SMALL).iterdir():
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "chat_template.jinja").write_text(
        "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
        "{% for m in messages if m.tool_calls %}{{ m.tool_calls[0].function.arguments.words }}{% endfor %}"
    )
    called = AIMessage("", tool_calls=[{"name": "a", "args": {"words": "is"}, "id": "1"}])
    llm = build_llm(f"local:{tmp_path}", max_tokens=1)
    reply = llm.bind_tools([spec("Paris")]).invoke([HumanMessage("Hi"), called])
    assert reply.usage_metadata["input_tokens"] < 5
    called.tool_calls[0]["args"]["words"] = "<|im_end|>"  # As one token, it would end the model's message.
    marked = llm.bind_tools([spec("Paris")]).invoke([HumanMessage("Hi"), called])
    assert marked.usage_metadata["input_tokens"] > reply.usage_metadata["input_tokens"] + 2


def test_a_wrong_name_gets_one_sentence(tmp_path):
    for name, words in [
        (tmp_path, "lacks"),
        (tmp_path / "gone", "neither a folder"),
        ("~no-one/x", "neither a folder"),
    ]:
        with pytest.raises(ConfigurationError, match=words):
            build_llm(f"local:{name}")
    with pytest.raises(ConfigurationError, match="batch_size"):
        build_embedding("local:", batch_size=0)
    (tmp_path / "config.json").write_text("{")
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ConfigurationError, match="Cannot load"):
        build_llm(f"local:{tmp_path}")


def test_the_default_embedding_joins_chinese_and_english():
    embedding = build_embedding()
    query = embedding.embed_query("我要退款")
    documents = embedding.embed_documents(["I want a refund", "It is sunny \ud800"])
    near, far = (sum(a * b for a, b in zip(query, document, strict=True)) for document in documents)
    assert near > far + 0.3 and "multilingual" in embedding.model
