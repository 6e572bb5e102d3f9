"""The methods with which an agent tells the world outside a conversation what has happened in it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from ..core.errors import ConfigurationError, InputError
from ..core.inputs import checked_id, required_id
from ..desk.threads import ledger_of
from ..notify.courier import Courier, Target
from ..notify.webhook import Webhook, checked_kinds
from ..store.deliveries import FailedNotification, Notification
from ..store.paging import Page
from .config import Wiring
from .events import Events

T = TypeVar("T", bound=Webhook | Callable[[Notification], object])


class NotifyMethods:
    wiring: Wiring

    def notify(self, target: T, *, events: Iterable[str] | None = None, name: str | None = None) -> T:
        """Send notifications to a `Webhook`, or to a function of one `Notification`. Works as a decorator.

        Each is stored, and tried for three days until the receiver takes it, so it may come twice. Any
        number of workers may do this: they share the work of targets that have the same `name`, which is by
        default the function's. A new target hears what happens from now on.
        """
        wiring = self.wiring
        named = self._named(target, events, checked_id(name, "name"))
        ledger = ledger_of(wiring.store)
        ledger.deliveries.add_target(named.name, Events(wiring).cursor())
        courier = Courier(named, ledger, wiring.tools.reachable, lambda: wiring.redactors)
        wiring.couriers.append(courier)
        courier.start()
        wiring.clock.watch_for_dead_runs()
        return target

    def _named(self, target: object, events: Iterable[str] | None, name: str | None) -> Target:
        if isinstance(target, Webhook):
            kinds = target.events if events is None else checked_kinds(events)
            return Target(self._unused(name or target.name), target.send, kinds, target.per_minute)
        if not callable(target):
            raise ConfigurationError(f"`notify` takes a Webhook or a function, not {type(target).__name__}.")
        own_name = getattr(target, "__qualname__", type(target).__qualname__)
        return Target(self._unused(name or own_name), target, checked_kinds(events))

    def _unused(self, name: str) -> str:
        """Two lambdas have one name, and must both hear everything. Their order tells them apart."""
        taken = {courier.target.name for courier in self.wiring.couriers}
        numbered = (f"{name} #{number}" for number in range(2, len(taken) + 2))
        return next(each for each in (name, *numbered) if each not in taken)

    def failed_notifications(self, limit: int = 100, after: str | None = None) -> Page[FailedNotification]:
        """Those that have failed three times or been given up, the latest first."""
        return ledger_of(self.wiring.store).deliveries.failing(limit, after)

    def resend_notification(self, notification_id: str) -> None:
        """Try an undelivered notification again now, and for another three days, under the same id."""
        if not ledger_of(self.wiring.store).deliveries.resend(
            required_id(notification_id, "notification_id")
        ):
            raise InputError(f"There is no undelivered notification {notification_id!r}.")
