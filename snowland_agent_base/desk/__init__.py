"""Where a conversation meets people: takeover, withdrawal, and what happens while nobody writes.

`takeover` hands a thread to staff and back. `withdrawal` lets a customer take a request back. `clock` visits
the threads whose requests expire or escalate. `phrases` reads the customer's words, and `notices` has ours.
"""
