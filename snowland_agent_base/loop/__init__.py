"""The loop.

`steps` holds the five steps, and `turns` what surrounds them. `entries` has the four ways into a thread: a
message, a decision, a continuation and a recovery. `recovery` tidies up first, and `stream` lets one watch.
"""
