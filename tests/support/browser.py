"""Headless Chromium, which may reach nothing but the console."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.waiting import program

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]


@contextmanager
def chromium():
    executable = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_OFFLINE)


@contextmanager
def new_page(browser, **context):
    """Fails on any script error or breach of the content policy."""
    complaints = []

    def on_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            complaints.append(message.text)

    with browser.new_context(**context) as opened:
        page = opened.new_page()
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", on_message)
        yield page
    assert complaints == []
