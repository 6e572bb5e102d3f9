"""Copies of a thread's messages for a result, at a cost that grows slowly with the thread."""

from typing import cast

from ..messages import Message

OWN_COPIES = 200


def copies_of(messages: list[Message], memo: dict[object, object]) -> list[Message]:
    """No copy is the thread's own message. The latest are this result's alone.

    Older ones are shared with the thread's other results, since comparing costs a fraction of copying. If
    a caller has changed one, all are made anew.
    """
    if len(messages) <= OWN_COPIES:
        return [message.copy() for message in messages]
    shared = cast(list[Message], memo.get(copies_of, []))
    if shared != messages[: len(shared)] or len(shared) > len(messages) - OWN_COPIES:
        shared = []
    shared += [message.copy() for message in messages[len(shared) : -OWN_COPIES]]
    memo[copies_of] = shared
    return shared + [message.copy() for message in messages[-OWN_COPIES:]]
