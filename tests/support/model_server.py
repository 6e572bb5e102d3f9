"""A model server on loopback that refuses what DashScope refuses.

    with ModelServer(call("lookup", order="A1"), "It has shipped.") as server:
        llm = build_llm("qwen-plus", base_url=server.url)
        ...
        server.requests        # the JSON bodies received; `server.headers` has their headers, in lower case

Each chat request takes the next reply, streamed if it asked for a stream. A reply is

    "text"
    call(name, **arguments)
    Reply(text, calls=[(name, arguments or raw text)], reasoning=, finish_reason=, delay=)
    Stream(deltas, finish_reason=, drop=)     exactly these deltas; `drop` cuts the connection after them
    Failure(status, code, message, headers)   also taken by an embedding request, if it is next
    Raw(bytes or list of bytes, content_type, pause=)
    DROP                                      closes the connection unanswered
    a function from the request's body to any of these

`server.script(*replies)` adds more. When none is left, `default` answers: `ModelServer(default="OK.")`
answers anything. With `key=`, other keys get a 401. An invalid or unscripted request gets a 400 and is listed
in `server.refused`; leaving the `with` block then fails the test, unless the list was cleared.

With `provider=`, one of `tests.support.providers`, it enforces that provider's rules too, and speaks its API.

`server.url` is the OpenAI-compatible API. `server.native_url` is DashScope's own (embeddings, and chat for
ChatTongyi), and `server.environment` points DashScope's clients here. Embeddings are `vector(text)`.
"""

import json
import math
import re
import socket
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

DROP = object()
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish_reason: str | None = "auto"
    delay: float = 0


@dataclass
class Stream:
    deltas: list
    finish_reason: str | None = "stop"
    drop: bool = False


@dataclass
class Failure:
    status: int
    code: str = "error"
    message: str = "Something failed."
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    content: bytes | list
    content_type: str = "text/event-stream"
    pause: float = 0


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def vector(text, size=64):
    """A unit vector of hashed words and Chinese characters, so that texts which share them lie close."""
    values = [0.0] * size
    for word in re.findall(r"[a-z0-9]+|[^\W\x00-\x7f]", text.lower()) or [""]:
        values[zlib.crc32(word.encode()) % size] += 1
    norm = math.hypot(*values)
    return [value / norm for value in values]


class ModelServer:
    def __init__(self, *replies, default=None, key=None, provider=None):
        self.provider = provider
        self.requests, self.headers, self.refused = [], [], []
        self.replies, self.default, self.key = deque(replies), default, key
        self.connections = 0
        self._ids, self._lock, self._sockets = count(1), threading.Lock(), set()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        root = f"http://127.0.0.1:{self._http.server_port}"
        self.url, self.native_url = f"{root}/compatible-mode/v1", f"{root}/api/v1"
        self.environment = {"DASHSCOPE_API_KEY": key or "sk-test", "DASHSCOPE_HTTP_BASE_URL": self.native_url}
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        self.replies.extend(replies)

    def close(self):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.close()
        assert kind or not self.refused, f"The model server refused: {self.refused}"

    def _refuse(self, reason):
        self.refused.append(reason)
        return Failure(400, "invalid_parameter_error", reason)

    def _answer(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            if self.key and headers.get("authorization") != f"Bearer {self.key}":
                return Failure(401, "invalid_api_key", "Incorrect API key provided.")
            if path.endswith(("/v1/embeddings", "/api/v1/services/embeddings/text-embedding/text-embedding")):
                failing = self.replies and (
                    isinstance(self.replies[0], Failure | Raw) or self.replies[0] is DROP
                )
                return self.replies.popleft() if failing else self._embed(body, "/services/" in path)
            if path.endswith("/api/v1/services/aigc/text-generation/generation"):
                body = {"model": body.get("model"), **body["input"], **body.get("parameters", {})}
            elif not path.partition("?beta")[0].endswith(
                "/v1" + getattr(self.provider, "path", "/chat/completions")
            ):
                return Failure(404, "not_found", f"No such path: {path}")
            if reason := next(self._faults(body, headers), None):
                return self._refuse(reason)
            reply = self.replies.popleft() if self.replies else self.default
        reply = reply(body) if callable(reply) else reply
        if reply is None:
            return self._refuse("No reply is scripted for this request.")
        return Reply(reply) if isinstance(reply, str) else reply

    def _faults(self, body, headers):
        if not hasattr(self.provider, "render"):
            if self.provider:  # Unlike DashScope, the others take calls whose content is null.
                body = body | {
                    "messages": [each | {"content": each["content"] or ""} for each in body["messages"]]
                }
            yield from _chat_faults(body)
        if self.provider:
            yield from self.provider.faults(body, headers)

    def _embed(self, body, native):
        texts = body["input"]["texts"] if native else body["input"]
        texts = [texts] if isinstance(texts, str) else texts
        limit = 25 if body["model"] in ("text-embedding-v1", "text-embedding-v2") else 10
        if not 0 < len(texts) <= limit or not all(isinstance(text, str) and text for text in texts):
            return self._refuse(f"The input must be 1 to {limit} texts, none of them empty.")
        size = body.get("parameters", {}).get("dimension") or body.get("dimensions") or 64
        index = "text_index" if native else "index"
        items = [{index: at, "embedding": vector(text, size)} for at, text in enumerate(texts)]
        reply = {"output": {"embeddings": items}, "request_id": "r"} if native else {"data": items}
        return Raw(json.dumps({**reply, "usage": {"total_tokens": len(texts)}}).encode(), "application/json")


def _chat_faults(body):
    if not body.get("model") or not body.get("messages"):
        yield "model and messages are required."
    if not 0 <= body.get("temperature", 1) < 2 or not 0 < body.get("top_p", 1) <= 1:
        yield "temperature or top_p is out of range."
    if body.get("tools") == [] or ("tool_choice" in body and "tools" not in body):
        yield "tools must not be empty, and tool_choice needs them."
    if "stream_options" in body and not body.get("stream"):
        yield "stream_options needs stream."
    names = [tool["function"]["name"] for tool in body.get("tools") or ()]
    yield from _name_faults(names)
    if len(set(names)) < len(names):
        yield "Two tools have one name."
    choice = body.get("tool_choice", "auto")
    if choice not in ("auto", "none"):
        if choice != "required" and (isinstance(choice, str) or choice["function"]["name"] not in names):
            yield f"Invalid tool_choice {choice}."
        if body.get("enable_thinking"):
            yield "tool_choice cannot force a call while thinking."
    yield from _message_faults(body["messages"])
    prompts = " ".join(m["content"] for m in body["messages"] if m["role"] in ("system", "user"))
    if body.get("response_format") == {"type": "json_object"} and "json" not in prompts.lower():
        yield "json_object needs the word 'json' in the messages."


def _name_faults(names):
    for name in names:
        if name == "search" or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            yield f"The tool name {name!r} is not allowed."


def _message_faults(messages):
    waiting, rounds = [], []
    for position, message in enumerate(messages):
        role = message.get("role")
        if role not in ("system", "user", "assistant", "tool") or (role == "system" and position):
            yield f"Message {position} cannot have the role {role!r}."
        if not isinstance(message.get("content"), str):
            yield f"The content of message {position} must be a string."
        if re.search("[\ud800-\udfff]", message["content"]):
            yield f"Message {position} holds a lone surrogate."
        if role == "tool":
            if message.get("tool_call_id") not in waiting:
                yield f"Message {position} is a result without its call."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        calls = message.get("tool_calls") or []
        waiting = [entry.get("id") for entry in calls]
        if message.get("tool_calls") == [] or not all(waiting) or len(set(waiting)) < len(waiting):
            yield f"Message {position} has empty tool_calls, or empty or repeated ids."
        yield from _name_faults(entry["function"]["name"] for entry in calls)
        if not all(_is_object(entry["function"].get("arguments")) for entry in calls):
            yield f"The arguments in message {position} must be a JSON object."
        rounds.append([entry["function"] for entry in calls])
        if calls and rounds[-5:] == [rounds[-1]] * 5:
            yield "One identical call is repeated over consecutive rounds."
    if waiting:
        yield f"The calls {waiting} have no result."


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _deltas(message):
    yield {"role": "assistant", "content": ""}
    for key in ("reasoning_content", "reasoning"):
        yield from ({key: piece} for piece in _pieces(message.get(key, "")))
    yield from ({"content": piece} for piece in _pieces(message["content"]))
    for entry in message.get("tool_calls", ()):
        yield {"tool_calls": [{**entry, "function": {"name": entry["function"]["name"], "arguments": ""}}]}
        for piece in _pieces(entry["function"]["arguments"]):
            yield {"tool_calls": [{**entry, "id": "", "function": {"arguments": piece}}]}


class _Listener(ThreadingHTTPServer):
    request_queue_size = 2048


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.owner = self.server.owner
        with self.owner._lock:
            self.owner.connections += 1
        self.owner._sockets.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.owner._sockets.discard(self.connection)

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.native = "/services/" in self.path
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.owner._answer(self.path, headers, self.body)
        if reply is DROP:
            self.close_connection = True
        elif isinstance(reply, Failure):
            error = {"code": reply.code, "message": reply.message}
            self.send_json({**error, "request_id": "r"} if self.native else {"error": error}, reply)
        elif isinstance(reply, Raw):
            pieces = [reply.content] if isinstance(reply.content, bytes) else reply.content
            self.send_pieces(pieces, reply.content_type, pause=reply.pause)
        elif isinstance(reply, Stream):
            self.send_stream(reply)
        elif hasattr(self.owner.provider, "render"):
            rendered = self.owner.provider.render(reply, self.body)
            if isinstance(rendered, dict):
                self.send_json(rendered)
            else:
                self.send_pieces(rendered, "text/event-stream")
        else:
            self.send_reply(reply)

    def send_reply(self, reply):
        time.sleep(reply.delay)
        message = {"role": "assistant", "content": reply.text}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        for index, (name, arguments) in enumerate(reply.calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            entry = {"index": index, "id": f"call_{next(self.owner._ids)}", "type": "function"}
            message.setdefault("tool_calls", []).append(
                {**entry, "function": {"name": name, "arguments": text}}
            )
        if self.owner.provider:
            self.owner.provider.sign(message)
        reason = reply.finish_reason
        if reason == "auto":
            reason = "tool_calls" if reply.calls else "stop"
        if self.body.get("stream") or self.headers.get("X-DashScope-SSE") == "enable":
            whole = self.native and not self.body.get("parameters", {}).get("incremental_output")
            self.send_stream(Stream([message] if whole else list(_deltas(message)), reason))
        else:
            self.send_json(self.event("message", message, reason, usage=True))

    def event(self, key, message, reason, usage=False):
        if self.native:
            choice = {
                "message": {"role": "assistant", "content": "", **message},
                "finish_reason": reason or "null",
            }
            counts = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
            return {"output": {"choices": [choice]}, "usage": counts, "request_id": "r"}
        counts = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        return {
            "id": f"chatcmpl-{len(self.owner.requests)}",
            "object": "chat.completion" if key == "message" else "chat.completion.chunk",
            "created": 1,
            "model": self.body["model"],
            "choices": [] if message is None else [{"index": 0, key: message, "finish_reason": reason}],
            "usage": {**counts, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS} if usage else None,
        }

    def send_stream(self, stream):
        events = [self.event("delta", delta, None) for delta in stream.deltas]
        finished = stream.finish_reason and not stream.drop
        if finished:
            events.append(self.event("delta", {}, stream.finish_reason))
            if (self.body.get("stream_options") or {}).get("include_usage"):
                events.append(self.event("delta", None, None, usage=True))
        pieces = [f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode() for event in events]
        if finished and not self.native:
            pieces.append(b"data: [DONE]\n\n")
        self.send_pieces(pieces, "text/event-stream", drop=stream.drop)

    def head(self, status, headers):
        lines = [f"HTTP/1.1 {status} Status", *(f"{name}: {value}" for name, value in headers.items())]
        return ("\r\n".join(lines) + "\r\n\r\n").encode()

    def send_json(self, value, failure=None):
        data = json.dumps(value).encode()
        status, extra = (failure.status, failure.headers) if failure else (200, {})
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **extra}
        self.wfile.write(self.head(status, headers) + data)

    def send_pieces(self, pieces, content_type, pause=0, drop=False):
        self.wfile.write(self.head(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"}))
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            time.sleep(pause)
        if drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")
