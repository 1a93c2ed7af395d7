"""A headless Chromium that can reach only this machine."""

import contextlib
import os
import shutil

import pytest

OTHER_SITE = "other-site.test"  # A name that leads to this machine, as it does after DNS rebinding.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    f"--host-resolver-rules=MAP {OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium():
    found = os.environ.get("PLAYCOACH_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        pytest.skip("there is no Chromium on PATH or in PLAYCOACH_CHROMIUM")
    return found


@contextlib.contextmanager
def chromium():
    """It is costly to start, so a module's tests share one. It keeps an event loop running, so others cannot."""
    executable = find_chromium()
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=executable, args=_FLAGS) as found,
    ):
        yield found


@contextlib.contextmanager
def browser_tab(browser=None, **options):
    """A Playwright page. Its `problems` lists script errors, dialogs and whatever the page's policy has blocked."""
    with contextlib.ExitStack() as stack:
        browser = browser or stack.enter_context(chromium())
        options = {"viewport": {"width": 1366, "height": 768}} | options
        tab = stack.enter_context(browser.new_context(**options)).new_page()
        tab.set_default_timeout(180_000)
        tab.problems = []
        tab.on("pageerror", lambda error: tab.problems.append(str(error)))
        tab.on("dialog", lambda dialog: (tab.problems.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: "Content Security Policy" in line.text and tab.problems.append(line.text))
        yield tab
