import base64
import os
from pathlib import Path

PATIENCE = int(os.environ.get("BROWSER_PATIENCE", 60_000))
WIDE = {"width": 1280, "height": 800}
NARROW = {"width": 360, "height": 740}
PHONE = {"viewport": NARROW, "is_mobile": True, "has_touch": True}
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def expect(subject):
    """Playwright is imported late, so that the quick suite runs without it."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE)
    return expect(subject)


def say(page, text):
    page.locator(".composer textarea").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go(page, section):
    page.locator(f'nav a[href="#/{section}"]').click()


def look(page, name):
    """Nothing may be wider than a phone. If asked to, keep pictures of both widths."""
    size = page.viewport_size
    folder = os.environ.get("SCREENSHOTS")
    for viewport in (WIDE, NARROW) if folder else (NARROW,):
        page.set_viewport_size(viewport)
        if folder:
            page.screenshot(path=Path(folder, f"{name}-{viewport['width']}.png"))
    overflowing = (
        "parts => parts.filter(part => part.scrollWidth > part.clientWidth).map(part => part.className)"
    )
    assert page.locator("main, .scroller, .reader, .panel").evaluate_all(overflowing) == []
    page.set_viewport_size(size)
