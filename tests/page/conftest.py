import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import shop


@pytest.fixture(scope="module")
def browser(warehouse):
    shop.build(warehouse)  # before Playwright takes this thread's event loop
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on the PATH."
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield launched
        launched.close()
