"""Faults at the `Store` seam: a test hears of each lasting write of an agent, and may raise there."""


def intercept(agent, before=lambda write: None, after=lambda write: None):
    """Call `before(write)` and `after(write)` around `save`, `request`, `vote`, `claim` and `record`."""
    store = agent.wiring.store
    writes = {store: ["save"], store.approvals: ["request", "vote"], store.effects: ["claim", "record"]}
    for owner, names in writes.items():
        for name in names:
            setattr(owner, name, _wrapped(getattr(owner, name), name, before, after))
    return agent


def _wrapped(method, name, before, after):
    def call(*arguments):
        before(name)
        outcome = method(*arguments)
        after(name)
        return outcome

    return call


class Fault:
    """Raises `error` at the write of this name, for as long as it is `armed`."""

    def __init__(self, write, error):
        self.write, self.error, self.armed = write, error, True

    def __call__(self, write):
        if self.armed and write == self.write:
            raise self.error
