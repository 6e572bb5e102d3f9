"""What a conversation is made of, and the seams through which the kernel reaches everything else.

Nothing here does I/O. Read in this order: `calls`, `turn`, `thread`, `run`, then the seams `config` and
`store`. `records` holds the plain dicts that users get.
"""
