"""Fetching a file whose URL the application gave. A customer's URL must never come here."""

import time

from .errors import InputError

DOWNLOAD_SECONDS = 30.0


def download(url: str, what: str, max_bytes: int) -> bytes:
    """Errors name `what` and never the URL, which may hold a signature."""
    import httpx2

    deadline = time.monotonic() + DOWNLOAD_SECONDS
    data = bytearray()
    try:
        with httpx2.stream("GET", url, timeout=DOWNLOAD_SECONDS, follow_redirects=True) as response:
            if not response.is_success:
                raise InputError(f"Cannot download {what}: HTTP {response.status_code}.")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > max_bytes:
                    raise InputError(f"Cannot download {what}: the limit is {max_bytes:,} bytes.")
                if time.monotonic() > deadline:
                    raise InputError(f"Cannot download {what} within {DOWNLOAD_SECONDS:g} s.")
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise InputError(f"Cannot download {what}: {type(error).__name__}.") from None
    return bytes(data)
