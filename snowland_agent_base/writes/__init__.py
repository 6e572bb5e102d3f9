"""All that stands between a call and the world.

`calls` takes one call to its tool. On the way it meets the `gates`: `repeats` knows the same write,
`confirmations` asks the customer, and `approvals` asks staff as the `policy` demands. `effects` makes a write
start at most once, `settling` closes an unknown outcome, and `receipts` keeps what the customer may be told.
"""
