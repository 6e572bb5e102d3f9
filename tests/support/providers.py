"""Providers' documented rules, for `ModelServer(provider=Gemini())`.

Each signs what it sends, remembers that, and refuses a request that does not bring it back as it wants it.
"""

import json
from itertools import count


class Provider:
    """One that speaks chat completions."""

    path = "/chat/completions"

    def __init__(self):
        self.issued = {}
        self.numbers = count(1)
        #: How many of its signed pieces came back in the latest request.
        self.returned = 0

    def sign(self, message):
        pass

    def faults(self, body, headers):
        self.returned = 0
        for message in body["messages"]:
            if calls := message.get("tool_calls"):
                yield from self.call_faults(message, self.issued.get(calls[0]["id"]))

    def call_faults(self, message, issued):
        return ()


class DeepSeek(Provider):
    field = "reasoning_content"

    def sign(self, message):
        message[self.field] = f"Thought number {next(self.numbers)}."
        self.issued.update({call["id"]: message[self.field] for call in message.get("tool_calls", ())})

    def call_faults(self, message, issued):
        if "reasoning_content" not in message:
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
        self.returned += message["reasoning_content"] == issued


class Groq(DeepSeek):
    """Cerebras is alike."""

    field = "reasoning"

    def call_faults(self, message, issued):
        if "reasoning_content" in message or any("extra_content" in call for call in message["tool_calls"]):
            yield "property 'reasoning_content' or 'extra_content' is unsupported"
        self.returned += issued is not None and message.get("reasoning") == issued


class Gemini(Provider):
    def sign(self, message):
        for call in message.get("tool_calls", ())[:1]:
            self.issued[call["id"]] = f"c2lnbmVk{next(self.numbers)}"
            call["extra_content"] = {"google": {"thought_signature": self.issued[call["id"]]}}

    def call_faults(self, message, issued):
        given = message["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")
        if given != (issued or "skip_thought_signature_validator"):
            yield "Function call is missing a thought_signature in functionCall parts."
        self.returned += issued is not None


class ThinkingOnly(Provider):
    """A model of DashScope's whose name does not tell."""

    def faults(self, body, headers):
        if body.get("enable_thinking") is False:
            yield "The value of the enable_thinking parameter is restricted to True."


class Azure(Provider):
    path = "/chat/completions?api-version=2024-10-21"

    def faults(self, body, headers):
        if "api-key" not in headers:
            yield "Access denied due to missing subscription key."


class OpenAIChat(Provider):
    def faults(self, body, headers):
        if "tools" in body and body.get("reasoning_effort") != "none":
            yield "Function tools with reasoning_effort are not supported in /v1/chat/completions."
        if "max_tokens" in body:
            yield "Use max_completion_tokens."


def _events(events):
    return [f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in events]


class Responses(Provider):
    """OpenAI's Responses API."""

    path = "/responses"

    def faults(self, body, headers):
        items = body["input"]
        ids = [item["id"] for item in items if item.get("id")]
        if len(set(ids)) < len(ids):
            yield "Duplicate item found."
        calls = [item["call_id"] for item in items if item["type"] == "function_call"]
        if calls != [item["call_id"] for item in items if item["type"] == "function_call_output"]:
            yield "No tool output found for a function call."
        self.returned = 0
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item["type"] == "reasoning":
                if self.issued.get(following.get("id")) != item["id"]:
                    yield f"Item {item['id']} was provided without its required following item."
                if body.get("store") is False and item.get("encrypted_content") != f"sealed-{item['id']}":
                    yield f"Item {item['id']} was not found."
                self.returned += 1
            elif item.get("id") in self.issued and self.issued[item["id"]] not in ids:
                yield f"Item {item['id']} was provided without its required reasoning item."

    def render(self, reply, body):
        thought = f"rs_{next(self.numbers)}"
        items = [
            {"type": "reasoning", "id": thought, "summary": [], "encrypted_content": f"sealed-{thought}"}
        ]
        for name, arguments in reply.calls:
            number = next(self.numbers)
            call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name}
            items.append(call | {"arguments": json.dumps(arguments), "status": "completed"})
            self.issued[call["id"]] = thought
        if reply.text:
            text = {"type": "output_text", "text": reply.text, "annotations": []}
            items.append({"type": "message", "id": f"msg_{thought}", "role": "assistant", "content": [text]})
        response = {"id": f"resp_{thought}", "object": "response", "created_at": 1, "model": body["model"]}
        response |= {"status": "completed", "output": items, "tools": [], "tool_choice": "auto"}
        response["parallel_tool_calls"] = True
        if reply.finish_reason != "auto":
            response |= {"status": "incomplete", "incomplete_details": {"reason": reply.finish_reason}}
        return _events(self._stream(response)) if body.get("stream") else response

    def _stream(self, response):
        yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
        for index, item in enumerate(response["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {key: type(item[key])() for key in ("arguments", "content") if key in item}
            opened = {key: value for key, value in (item | empty).items() if key != "encrypted_content"}
            yield {"type": "response.output_item.added", "item": opened, **at}
            if item["type"] == "function_call":
                yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"], **at}
            if item["type"] == "message":
                text = item["content"][0]["text"]
                yield {"type": "response.output_text.delta", "content_index": 0, "delta": text, **at}
            yield {"type": "response.output_item.done", "item": item, **at}
        yield {"type": f"response.{response['status']}", "response": response}


class Claude(Provider):
    """Anthropic's Messages API, on which a thinking block is bound to all that precedes it."""

    path = "/messages"

    @staticmethod
    def _prefix(body, position):
        return json.dumps(
            [body.get("system"), body.get("tools"), body["messages"][:position]], sort_keys=True
        )

    def faults(self, body, headers):
        binding = body.get("thinking", {}).get("block_binding", {})
        if binding and "thinking-binding-controls" not in headers.get("anthropic-beta", ""):
            yield "thinking.block_binding needs its beta header."
        self.returned = 0
        for position, message in enumerate(body["messages"]):
            blocks = [] if isinstance(message["content"], str) else message["content"]
            for block in blocks:
                if block["type"] == "thinking":
                    thinking, prefix = self.issued.get(block.get("signature"), (None, None))
                    if thinking != block["thinking"]:
                        yield "Invalid `signature` in `thinking` block."
                    drops = binding.get("prefix_mismatch_behavior") == "drop_block"
                    if prefix != self._prefix(body, position) and not drops:
                        yield "The block is bound to a different conversation."
                    self.returned += 1
            if calls := [block["id"] for block in blocks if block["type"] == "tool_use"]:
                results = body["messages"][position + 1]["content"]
                if calls != [block["tool_use_id"] for block in results if block["type"] == "tool_result"]:
                    yield "tool_use ids were found without tool_result blocks immediately after."

    def render(self, reply, body):
        number = next(self.numbers)
        blocks = [{"type": "thinking", "thinking": f"Thought number {number}.", "signature": f"sig{number}"}]
        self.issued[f"sig{number}"] = (blocks[0]["thinking"], self._prefix(body, None))
        if reply.text:
            blocks.append({"type": "text", "text": reply.text})
        for name, arguments in reply.calls:
            blocks.append(
                {"type": "tool_use", "id": f"toolu_{next(self.numbers)}", "name": name, "input": arguments}
            )
        reason = "tool_use" if reply.calls else "end_turn"
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        message |= {"content": blocks, "usage": {"input_tokens": 11, "output_tokens": 7}}
        message["stop_reason"] = reason if reply.finish_reason == "auto" else reply.finish_reason
        return _events(self._stream(message)) if body.get("stream") else message

    def _stream(self, message):
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            parts = [key for key in ("thinking", "signature", "text", "input") if key in block]
            empty = block | {key: type(block[key])() for key in parts}
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            for key in parts:
                delta = {"type": f"{key}_delta", key: block[key]}
                if key == "input":
                    delta = {"type": "input_json_delta", "partial_json": json.dumps(block[key])}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
        yield {"type": "message_stop"}
