import asyncio


def joined(chunks):
    first, *rest = chunks
    return sum(rest, first)


async def _astream(llm, prompt):
    return joined([chunk async for chunk in llm.astream(prompt)])


WAYS = {
    "invoke": lambda llm, prompt: llm.invoke(prompt),
    "ainvoke": lambda llm, prompt: asyncio.run(llm.ainvoke(prompt)),
    "stream": lambda llm, prompt: joined(llm.stream(prompt)),
    "astream": lambda llm, prompt: asyncio.run(_astream(llm, prompt)),
}


def spec(name, description="A tool.", /, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def calls_of(message):
    return [(call["name"], call["args"]) for call in message.tool_calls]
