"""An agent with a rule, a tool and a conversation.

Run it with `python examples/quickstart.py`. It uses the model that `build_llm()` finds: `qwen-plus` if
DASHSCOPE_API_KEY is set, whatever SNOWLAND_MODEL names, or else a small local one.
"""

from snowland_agent_base import AgentAction, BaseAgent, Rule, build_llm, calculator


def main() -> None:
    agent = BaseAgent(
        build_llm(),
        system_prompt="You are a shop's customer service assistant. Answer in one short sentence.",
        tools=[calculator],
    )
    agent.add_rule(
        Rule(
            name="greeting",
            predicate=lambda text, ctx: ctx["intent"] == "greeting",
            action=AgentAction(final_answer="Hello, how can I help you?"),
        )
    )

    with agent:
        for message in ("Hello!", "What is 17 * 23?"):
            result = agent.run(message, thread_id="ann")
            print(f"\ncustomer: {message}")
            for step in result["steps"]:
                if step["observation"]:
                    print(f"    call: {step['action']['tool']} {step['action']['tool_input']}")
            print(f"   agent: {result['answer']}")
            print(f"   route: {result['route']}, model calls: {result['usage']['model_calls']}")


if __name__ == "__main__":
    main()
