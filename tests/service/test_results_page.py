"""The Results view, in Chromium."""

import pytest
from service.conftest import MARKUP
from service.running import Server, get, post
from service.test_page import browser, expect, visiting  # noqa: F401


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    arguments = ("demo-shop", "--made-up-traffic", "--model", "popular", "--refit-every", "never")
    with Server(tmp_path_factory.mktemp("results"), *arguments) as server:
        yield server


@pytest.fixture
def page(browser, site):  # noqa: F811
    with visiting(browser, site) as page:
        yield page


def open_results(page):
    page.get_by_role("button", name="Results").click()


def test_made_up_traffic_is_plotted_and_marked(page, site):
    open_results(page)
    expect(page.locator("#made-up")).to_contain_text("Made-up traffic")
    expect(page.locator(".experiment .winner")).to_have_count(1)
    expect(page.locator("#by-day .stack")).to_have_count(28)
    page.get_by_role("button", name="7 days").click()
    page.get_by_role("button", name="Purchases").click()
    days = get(site.client, "results", by="day", days=7)
    expect(page.locator("#totals [aria-pressed=true] strong")).to_have_text(f"{sum(r['purchases'] for r in days):,}")
    heights = page.locator("#by-day .stack > .colour-0").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().height)"
    )
    busiest = [row["purchases"] for row in days if row["placement"] == "made-up product"]
    assert [height / heights[0] for height in heights] == pytest.approx([n / busiest[0] for n in busiest], rel=0.01)

    page.reload()
    expect(page.locator("#by-day")).to_have_attribute("aria-label", "Purchases, by day")
    page.go_back()
    expect(page.locator("#list .title")).to_have_count(10)


def test_a_site_s_own_lists_are_shown_as_text_and_fit_a_phone(page, site):
    experiment = {"name": "first", "placement": MARKUP, "arms": {"a": {}, "b": {"diversity": 0.3}}}
    assert site.client.post("/api/experiments", json=experiment).status_code == 200
    [row, *_] = get(site.client, "recommend", user="ann", placement=MARKUP)
    post(site.client, "events", {"user": "ann", "item": row["item"], "list": row["list"], "revenue": 12.5})
    page.set_viewport_size({"width": 360, "height": 700})
    open_results(page)
    expect(page.locator("#placements tbody tr").last.locator("th, td")).to_have_text(
        [MARKUP, "1", "0", "0.0", "1", "12.5"]
    )
    expect(page.locator(".experiment").first).to_contain_text("too early")
    assert page.title() == "corate"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_site_with_no_revenue_has_its_clicks_plotted(page):
    row = {"day": "2025-03-01", "placement": "home", "lists": 9, "clicks": 2, "purchases": 0, "revenue": 0}
    page.route("**/api/results?*", lambda route: route.fulfill(json=[row]))
    open_results(page)
    expect(page.locator("#by-day")).to_have_attribute("aria-label", "Clicks, by day")


def test_it_says_how_to_begin_and_why_a_refit_was_held(page):
    models = [{"time": f"2025-03-0{day}T00:00:00Z", "users": 50, "hit_rate": day / 10} for day in (1, 2, 3)]
    answers = {
        "results": [],
        "experiments": [],
        "quality": models,
        "refit": {"state": "held", "reason": "It is worse."},
    }
    for route, answer in answers.items():
        page.route(f"**/api/{route}?*", lambda route, _, answer=answer: route.fulfill(json=answer))
    open_results(page)
    expect(page.locator("#no-results")).to_contain_text("placement=home")
    expect(page.locator("#refit")).to_contain_text("It is worse.")
    expect(page.locator("#hit-rates .stack").last).to_have_attribute("title", "Mar 3\nOf 50 users: 30%")
    expect(page.locator("#made-up")).to_have_count(0)
