"""The example shop front in Chromium, in front of `covisit api`."""

import json
from pathlib import Path

from playwright.sync_api import expect

from covisit.embedded import processes
from support import demo_shop
from support.browser import chromium
from support.harness import covisit, until
from support.served import as_command
from support.servers import free_port

APP = Path(__file__).parents[2] / "examples/storefront/app.py"


def skus(tab, row=None):
    within = tab.get_by_role("region", name=row) if row else tab
    return [each.get_attribute("data-sku") for each in within.locator("li").all()]


def picked_from(tab, first_digit):
    """How many of the visitor's picks are from the aisle whose SKUs begin so."""
    return sum(sku.startswith(first_digit) for sku in skus(tab, "Picked for you"))


def test_a_visit_to_the_example_shop(tmp_path):
    demo_shop.build(tmp_path)
    port = free_port()
    with (
        as_command(home=tmp_path) as api,
        demo_shop.serving(tmp_path, APP, "--api", api.base_url, "--port", port) as (address, _),
        chromium() as browser,
    ):
        until(lambda: processes.is_open(port), "the shop", 60, 0.1)
        tab, requests = browser.new_page(base_url=address), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto("/")
        assert len(set(skus(tab))) == len(skus(tab)) == 18

        # The second aisle shares the row with the first. How evenly depends on the day's synthetic log.
        for aisle, first_digit, at_least in (("Camping", "4", 3), ("Coffee", "1", 1)):
            before = picked_from(tab, first_digit)
            tab.get_by_role("link", name=aisle, exact=True).click()
            for _ in range(3):
                tab.locator("li a").first.click()
                expect(tab.get_by_role("button", name="Buy")).to_be_visible()
                on_page = [tab.url.split("/")[-1].partition("?")[0], *skus(tab)]
                assert len(set(on_page)) == len(on_page) > 12
            tab.goto("/")
            assert picked_from(tab, first_digit) > before
            assert picked_from(tab, first_digit) >= at_least

        bought, withdrawn, *_ = skus(tab, "Picked for you")
        covisit("withdraw", withdrawn, home=tmp_path)
        until(lambda: tab.reload() and withdrawn not in skus(tab), "the withdrawal", 10, 0.1)
        assert len(skus(tab)) == 18

        tab.locator(f"[data-sku='{bought}'] a").click()
        tab.get_by_role("button", name="Buy").click()
        expect(tab.locator("h1")).to_have_text("Welcome")
        assert bought not in skus(tab, "Picked for you")
        assert all(url.startswith((address, "data:")) for url in requests)
    credited = json.loads(covisit("outcomes", "--json", home=tmp_path).stdout)
    assert [row["list"] for row in credited if row["revenue"]] == ["user_recommendations"]
