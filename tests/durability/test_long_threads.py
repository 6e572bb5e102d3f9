"""What is kept between the turns of a long thread must never show."""


def test_changing_a_result_changes_neither_the_thread_nor_a_later_result(make_agent):
    agent = make_agent(lambda messages: "Fine.")
    history = [{"role": role, "content": f"{role} {n}"} for n in range(200) for role in ("user", "assistant")]
    first = agent.run("One", thread_id="t", history=history)["messages"]
    first[0]["content"] = first[-1]["content"] = "changed"
    del first[1]
    second = agent.run("Two", thread_id="t")["messages"]
    assert second[:400] == history and [each["content"] for each in second[400:]] == [
        "One",
        "Fine.",
        "Two",
        "Fine.",
    ]
    assert agent.run("Three", thread_id="t", history=history[100:])["messages"][:-2] == history[100:]
