import sqlite3
import sys

import pytest


def test_it_contacts_no_model_and_shows_no_key(snowland, server):
    code, out, _ = snowland("doctor")
    assert code == 0 and "qwen-plus at http://127.0.0.1" in out and "The key is in DASHSCOPE_API_KEY" in out
    assert "sk-secret" not in out and not server.requests
    assert "absent_en and absent_zh not found (snowland doctor --fix" in out


def test_call_tries_both_models(snowland, server):
    server.script("OK.")
    code, out, _ = snowland("doctor", "--call")
    assert code == 0 and out.count("It answered in") == len(server.requests) == 2


def test_call_finds_a_wrong_key(snowland, server, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "sk-wrong")
    code, out, _ = snowland("doctor", "--call")
    assert code == 1 and "401" in out and "1 problem to mend" in out and "sk-wrong" not in out


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"SNOWLAND_MODEL": "openai:gpt"}, 1, "set OPENAI_API_KEY"),
        ({"SNOWLAND_MODEL": "m", "SNOWLAND_BASE_URL": "localhost"}, 1, "must be an http or https URL"),
        ({"SNOWLAND_MODEL": "nobody:model"}, 1, "nobody"),
        ({"DASHSCOPE_API_KEY": "sk 1"}, 1, "copy it again"),
        ({"SNOWLAND_EMBEDDING": "openai:small"}, 0, "memory ranks by words alone"),
        ({"SNOWLAND_BASE_URL": "http://localhost/v1"}, 0, "until SNOWLAND_MODEL names a model"),
        ({"OPENAI_API_KEY": "sk-1"}, 0, "SNOWLAND_MODEL=openai:NAME"),
    ],
)
def test_settings_that_cannot_work_or_are_unused(snowland, server, monkeypatch, settings, code, words):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    outcome = snowland("doctor")
    assert outcome.code == code and words in outcome.out


def test_with_neither_a_key_nor_the_extra_it_names_both_remedies(snowland, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    code, out, _ = snowland("doctor")
    assert code == 1 and 'pip install ".[local]"' in out and "set DASHSCOPE_API_KEY" in out


def test_an_old_sqlite_is_a_problem(snowland, server, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    code, out, _ = snowland("doctor")
    assert code == 1 and "3.35 is needed" in out
