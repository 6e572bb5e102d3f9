"""A chat-completions server that costs almost nothing. `/200/v1` answers after 200 ms. Prints its port."""

import asyncio
import json
import re

from .task import ANSWER, ARGUMENTS

_CALL = {
    "id": "call_1",
    "type": "function",
    "function": {"name": "order_status", "arguments": json.dumps(ARGUMENTS)},
}


def _response(message, reason):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    usage = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
    body = json.dumps({**head, "choices": [choice], "usage": usage}).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )


_CALLING = _response({"content": None, "tool_calls": [_CALL]}, "tool_calls")
_ANSWERING = _response({"content": ANSWER}, "stop")


async def _serve(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
            if delay := int(head.split(b"/")[1]):
                await asyncio.sleep(delay / 1000)
            writer.write(_ANSWERING if b"tool_call_id" in body else _CALLING)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
