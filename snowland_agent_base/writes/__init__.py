"""All that stands between a call and the world.

`calls` takes one call to its tool. On the way it meets `gates`, which may hold it; `approvals` puts a hold
to staff. `effects` makes a write start at most once, and `settling` closes one whose outcome is unknown.
"""
