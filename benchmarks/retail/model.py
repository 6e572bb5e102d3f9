"""The scripted model. It keeps nothing between requests, so any worker can continue any thread.

The last line of a customer's message is a JSON list of calls. The model makes them in order, opening the
skill that each needs, and answers with a JSON list of how each came out.
"""

import json

from snowland_agent_base.testing import tool_call

DONE, REFUSED, UNKNOWN, NOT_DONE = "done", "refused", "unknown", "not done"
# At an unknown outcome the framework ends the turn in its own words, so the customer has to ask.
WHAT_HAPPENED = "What came of each of those?"
YES = "Yes"


def scripted(skill_of):
    """`skill_of` gives the skill that carries a tool, which a real model would guess from the catalogue."""

    def reply(messages):
        *earlier, asked = (
            at for at, message in enumerate(messages) if message.type == "human" and message.text != YES
        )
        if messages[asked].text == WHAT_HAPPENED:
            return json.dumps(_outcomes(messages[earlier[-1] :]))
        wanted = json.loads(messages[asked].text.rpartition("\n")[2])
        outcomes = _outcomes(messages[asked:])
        if len(outcomes) == len(wanted) or NOT_DONE in outcomes:
            return json.dumps(outcomes)
        name, arguments = wanted[len(outcomes)]
        if name in skill_of and f'<skill name="{skill_of[name]}">' not in messages[0].text:
            return tool_call("activate_skill", name=skill_of[name])
        return tool_call(name, **arguments)

    return reply


def _outcomes(messages):
    names, outcomes = {}, []
    for message in messages:
        names |= {call["id"]: call["name"] for call in getattr(message, "tool_calls", ())}
        if message.type == "tool" and names[message.tool_call_id] != "activate_skill":
            outcomes.append(_outcome(message.text))
    return outcomes


def _outcome(text):
    if text.startswith("Call succeeded"):
        return DONE
    if text.startswith("Outcome unknown"):
        return UNKNOWN
    return NOT_DONE if "it did not happen" in text else REFUSED
