"""Real Chromium. With SCREENSHOTS set to a folder, each `look` leaves two pictures there."""

import shutil
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from .shop_site import Site
from .support import PATIENCE, WIDE


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def shop_pages(tmp_path_factory):
    """A shop's own web server, with its `folder`."""
    folder = tmp_path_factory.mktemp("pages")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        server.folder = folder
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="package")
def running_site(postgres_server, shop_pages, tmp_path_factory):
    origin = f"http://localhost:{shop_pages.server_port}"
    site = Site(postgres_server.new_database(), tmp_path_factory.mktemp("shop"), origin)
    yield site
    site.close()


@pytest.fixture
def site(running_site):
    """All tests share it, so each has customers and orders of its own."""
    running_site.balancer.is_down = False
    return running_site


@pytest.fixture
def device(browser):
    """device(url, **options) -> a page in a browser of its own. Any script error fails the test."""
    faults = []

    def watch(page):
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    with ExitStack() as stack:

        def open_page(url, **options):
            context = stack.enter_context(
                browser.new_context(**{"viewport": WIDE, "reduced_motion": "reduce", **options})
            )
            context.set_default_timeout(PATIENCE)
            context.on("page", watch)
            page = context.new_page()
            page.goto(url)
            return page

        yield open_page
    assert not faults


@pytest.fixture
def tab(device, site):
    """tab(user, **options) -> the console, signed in."""
    return lambda user, **options: device(f"{site.url}/console/#token={user}", **options)
