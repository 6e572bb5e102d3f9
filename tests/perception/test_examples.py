from snowland_agent_base.perception.examples import read_examples


def test_a_comment_among_rasas_examples_is_no_example(tmp_path):
    path = tmp_path / "nlu.yml"
    path.write_text("nlu:\n- intent: track\n  examples: |\n    # From chats\n    - #42 is late\n")
    assert [example.text for example in read_examples(path)] == ["#42 is late"]
