"""Sending a notification over HTTP: as a Standard Webhook, or to a Slack, DingTalk, Feishu or WeCom group."""

import hashlib
import hmac
import json
import logging
import time
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote, urlencode, urlsplit

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject, as_list, to_json
from ..store.deliveries import Notification
from . import chat
from .news import KINDS

if TYPE_CHECKING:
    import httpx2

Format = Literal["standard", "slack", "dingtalk", "feishu", "wecom"]

TIMEOUT_SECONDS = 15.0
#: How many messages each kind of receiver takes in a minute.
_PER_MINUTE = {"standard": None, "slack": 60, "dingtalk": 20, "feishu": 100, "wecom": 20}
#: These report a failure with HTTP 200, and a code other than 0 under this key.
_CODE_KEYS = {"dingtalk": "errcode", "feishu": "code", "wecom": "errcode"}
_MAX_REPLY_BYTES = 4096

# The client logs each request's URL, and a group's URL is its password.
_is_sending = ContextVar("snowland_webhook", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _is_sending.get())


class DeliveryError(Exception):
    """The receiver did not take a notification. If `is_final`, it has asked not to be tried again."""

    def __init__(self, message: str, *, retry_after: float = 0.0, is_final: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_final = is_final


def checked_kinds(events: Iterable[str] | None) -> frozenset[str]:
    kinds = KINDS if events is None else as_list(events)
    if not kinds or not all(kind in KINDS for kind in kinds):
        raise ConfigurationError(f"`events` must be some of {', '.join(KINDS)}; got {events!r:.200}.")
    return frozenset(kinds)


class Webhook:
    """Where `agent.notify` sends notifications.

        agent.notify(Webhook("https://shop.example/hooks", secret="whsec_..."))
        agent.notify(Webhook(robot_url, secret="SEC...", format="dingtalk", console_url="https://desk.example"))

    `events` names the kinds to send: by default all, except that a chat group gets no `answer`. With
    `console_url`, each links to its page of the console. `language` is that of a group's messages: by
    default English for Slack, and Chinese for the others. Undelivered ones are kept under `name`, which by
    default follows from the URL, so give one if the URL may change.
    """

    def __init__(
        self,
        url: str,
        *,
        secret: str | None = None,
        events: Iterable[str] | None = None,
        format: Format = "standard",
        console_url: str | None = None,
        language: chat.Language | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(format, str) or format not in _PER_MINUTE:
            raise ConfigurationError(f"`format` must be one of {', '.join(_PER_MINUTE)}; got {format!r}.")
        if language not in (None, "en", "zh"):
            raise ConfigurationError(f"`language` must be en or zh; got {language!r}.")
        if secret is not None and not (isinstance(secret, str) and secret.strip()):
            raise ConfigurationError("A webhook's `secret` must be text that is not empty, or None.")
        host = _host_of(url, "url")
        if console_url is not None:
            _host_of(console_url, "console_url")
        self.format = format
        self.events = checked_kinds(events)
        if events is None and format != "standard":
            self.events -= {"answer"}
        self.per_minute = _PER_MINUTE[format]
        self.name = name or f"{format} {host} {hashlib.sha256(url.strip().encode()).hexdigest()[:8]}"
        self._url = url.strip()
        self._secret = secret and secret.strip()
        self._console_url = console_url
        self._language: chat.Language = language or ("en" if format == "slack" else "zh")
        if format == "standard" and secret:
            from standardwebhooks.webhooks import EmptyWebhookSecretError

            try:
                self._standard_headers("", "")
            except (ValueError, EmptyWebhookSecretError):
                raise ConfigurationError(
                    "A standard webhook's `secret` is whsec_ and then base 64."
                ) from None

    def __repr__(self) -> str:
        return f"Webhook({self.name!r})"

    def send(self, notification: Notification) -> None:
        """Make one attempt, and raise unless the receiver has taken the notification."""
        import httpx2

        url = self._url
        headers = {"content-type": "application/json; charset=utf-8"}
        link = self._link(notification)
        if self.format == "standard":
            body = to_json({**notification, "data": notification["data"] | {"url": link}})
            headers |= self._standard_headers(notification["id"], body)
        else:
            body = to_json(self._chat_message(chat.worded(notification, self._language, link)))
        if self.format == "dingtalk" and self._secret:
            url += ("&" if "?" in url else "?") + _dingtalk_signature(self._secret)
        sending = _is_sending.set(True)
        try:
            with self._client.stream("POST", url, content=body.encode(), headers=headers) as response:
                self._check(response)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # Its text may quote the URL.
            raise DeliveryError(f"It could not be reached: {type(error).__name__}") from None
        finally:
            _is_sending.reset(sending)

    @cached_property
    def _client(self) -> "httpx2.Client":
        """It keeps no connection between notifications, so it needs no closing and survives a fork."""
        import httpx2

        return httpx2.Client(timeout=TIMEOUT_SECONDS, limits=httpx2.Limits(max_keepalive_connections=0))

    def _link(self, notification: Notification) -> str | None:
        if self._console_url is None:
            return None
        data = notification["data"]
        if "approval" in data:
            page = f"approvals/{data['approval']['id']}"
        elif notification["type"] in ("unknown", "outcome"):
            page = "effects"
        else:
            page = f"inbox/{_as_one_segment(data['thread_id'])}"
        return f"{self._console_url.partition('#')[0].rstrip('/')}/#/{page}"

    def _standard_headers(self, notification_id: str, body: str) -> dict[str, str]:
        from standardwebhooks import Webhook as Signer

        now = int(time.time())
        headers = {"webhook-id": notification_id, "webhook-timestamp": str(now)}
        if self._secret:
            moment = datetime.fromtimestamp(now, UTC)
            headers["webhook-signature"] = Signer(self._secret).sign(notification_id, moment, body)
        return headers

    def _chat_message(self, text: str) -> JsonObject:
        if self.format == "slack":
            return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        if self.format != "feishu":
            return {"msgtype": "text", "text": {"content": text}}
        signature = _feishu_signature(self._secret) if self._secret else {}
        return {"msg_type": "text", "content": {"text": text}, **signature}

    def _check(self, response: "httpx2.Response") -> None:
        status = response.status_code
        if not response.is_success:
            wait = _seconds_to_wait(response.headers.get("retry-after", ""))
            raise DeliveryError(f"It answered HTTP {status}", retry_after=wait, is_final=status == 410)
        if self.format not in _CODE_KEYS:
            return
        try:
            reply = json.loads(next(response.iter_bytes(_MAX_REPLY_BYTES), b""))
            code = reply[_CODE_KEYS[self.format]]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise DeliveryError(f"Its answer is not that of a {self.format} robot") from None
        if code != 0:
            raise DeliveryError(
                f"It answered code {code!s:.20}: {reply.get('errmsg') or reply.get('msg')!s:.200}"
            )


def _host_of(url: object, name: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip()) if isinstance(url, str) else None
        if parts and parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname
    # The URL is not quoted, since it may be a secret.
    raise ConfigurationError(f"A webhook's `{name}` must begin with https:// or http://, and name a host.")


def _as_one_segment(text: str) -> str:
    """A customer may choose a thread's id, so even the marks that a URL allows are escaped."""
    return "".join(f"%{ord(mark):02X}" if mark in "._~" else quote(mark, safe="") for mark in text)


def _dingtalk_signature(secret: str) -> str:
    milliseconds = int(time.time() * 1000)
    digest = hmac.digest(secret.encode(), f"{milliseconds}\n{secret}".encode(), "sha256")
    return urlencode({"timestamp": milliseconds, "sign": b64encode(digest)})


def _feishu_signature(secret: str) -> dict[str, str]:
    """Unlike DingTalk, Feishu takes the time and the secret as the key, and signs an empty message."""
    seconds = int(time.time())
    digest = hmac.digest(f"{seconds}\n{secret}".encode(), b"", "sha256")
    return {"timestamp": str(seconds), "sign": b64encode(digest).decode()}


def _seconds_to_wait(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
