"""The loop.

`steps` holds the five steps, and `turns` what surrounds them. `entries` has the ways into a thread: a
message, a vote, a graph's reply, a continuation and a recovery. `recovery` tidies up before each. `consent`
lets a message decide the calls that wait for the customer, and `channel` lets a stream watch and steer.
"""
