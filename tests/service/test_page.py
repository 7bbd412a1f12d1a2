"""The page, in Chromium."""

import re
import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from service.running import PATIENCE, Server, get, post

from corate.recommender import pipeline_of

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=1000 * PATIENCE)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def site(browser, model_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Server(folder, model_file, "--store", "store.db", CORATE_API_KEY="sesame") as server:
        server.client.headers["authorization"] = "Bearer sesame"
        yield server
    assert "sesame" not in server.log


@contextmanager
def visiting(browser, site):
    """Yield a tab that must raise no error, ask nothing of other sites, and write nothing."""
    page, faults = browser.new_page(), []

    def check(request):
        writes = request.method != "GET" and not re.search("/api/(recommend|explain)", request.url)
        if writes or not request.url.startswith(site.url):
            faults.append(request.url)

    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", check)
    page.goto(site.url)
    yield page
    assert faults == []
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    page.close()


@pytest.fixture
def page(browser, site):
    with visiting(browser, site) as page:
        page.get_by_label("Key", exact=True).fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#list .title")).to_have_count(10)
        yield page


def search(page, words):
    page.get_by_label("Search").fill(words)
    expect(page.locator("#found .title")).to_have_count(1)


def look_at(page, user):
    page.get_by_label("Look at a user").fill(str(user))
    page.keyboard.press("Enter")


def shows(page, part, rows):
    titles = rows["title"].to_list() if hasattr(rows, "columns") else [row["title"] for row in rows]
    assert titles
    expect(page.locator(f"#{part} .title")).to_have_text(titles)


def test_a_visitor_rates_by_keyboard_and_the_list_follows(page, films):
    search(page, "vampire ferry")
    for key in ("Tab", "Tab", *["ArrowRight"] * 4, "Enter"):
        page.keyboard.press(key)
    expected = films.recommend(rated={"Vampire Ferry": 5}, why=True)
    shows(page, "list", expected)
    expect(page.locator("#list .because")).to_have_text(expected["because"].to_list(), ignore_case=True)
    expect(page.locator("#list .figure").first).to_contain_text(f"{expected['predicted'][0]:.1f}")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Remove")
    page.keyboard.press("Enter")
    expect(page.locator("#list-title")).to_have_text("Popular with everyone")
    expect(page.locator("#found :focus")).to_have_count(1)


def test_the_list_is_a_few_keys_away(page):
    page.reload()
    expect(page.locator("#list .title")).to_have_count(10)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#list-title")).to_be_focused()
    page.get_by_label("Look at a user").focus()
    for _ in range(15):
        page.keyboard.press("Tab")
        if page.locator("#list :focus").count():
            break
    page.keyboard.press("ArrowDown")
    expect(page.locator("#list .title").nth(1)).to_be_focused()


def test_a_reload_keeps_the_key_the_ratings_the_filters_and_the_open_item(page, films):
    search(page, "vampire ferry")
    page.locator("#found").get_by_label("Rate 5").click()
    page.get_by_label("Filter by genres").select_option("Horror")
    page.locator("#found .title").click()
    page.reload()
    expect(page.locator("#item-title")).to_have_text("Vampire Ferry")
    page.keyboard.press("Escape")
    expect(page.locator("#item")).to_be_hidden()
    expect(page.get_by_label("Filter by genres")).to_have_value("genres=Horror")
    expect(page.locator("#history .title")).to_have_text(["Vampire Ferry"])
    shows(page, "list", films.recommend(rated={"Vampire Ferry": 5}, where="genres=Horror"))


def test_back_closes_an_item_and_then_returns_to_the_last_user(page, site, films):
    for user in (7, 8):
        look_at(page, user)
        shows(page, "list", films.recommend(user))
    [best] = films.recommend(8, 1, why=True).to_dicts()
    page.locator("#list .title").first.click()
    expect(page.locator("#item .verdict")).to_contain_text(f"{best['predicted']:.1f}predicted for user 8")
    expect(page.locator("#item .verdict")).to_contain_text("Because they liked")
    expect(page.locator("#terms li").first).to_contain_text(re.compile(r"\d% for"))
    assert not re.search(r"\byour?\b", page.locator("#item").inner_text())
    page.go_back()
    expect(page.locator("#item")).to_be_hidden()
    expect(page.locator("#list .title").first).to_be_focused()
    page.go_back()
    shows(page, "history", get(site.client, "ratings", user=7))
    shows(page, "list", films.recommend(7))


def test_closing_an_item_passes_over_those_opened_from_it(page, films):
    search(page, "vampire ferry")
    page.locator("#found .title").click()
    similar = films.similar("Vampire Ferry", 8)
    shows(page, "similar", similar)
    page.locator("#similar .title").first.click()
    expect(page.locator("#item-title")).to_have_text(similar["title"][0])
    page.keyboard.press("Escape")
    expect(page.locator("#found .title")).to_be_focused()
    expect(page).to_have_url(re.compile("#q=vampire.ferry$"))


def test_an_outage_leaves_no_stale_rows_and_mends_itself(page, site, films):
    look_at(page, 7)
    shows(page, "list", films.recommend(7))
    page.route("**/api/recommend*", lambda route: route.abort())
    look_at(page, 8)
    shows(page, "history", get(site.client, "ratings", user=8))
    search(page, "vampire ferry")  # another part's success must not clear the error
    page.mouse.wheel(0, 2000)
    expect(page.locator("#problem")).to_be_in_viewport()
    expect(page.locator("#list .title")).to_have_count(0)
    page.locator("#found .title").click()
    expect(page.locator("#item #problem")).to_contain_text("does not answer")
    page.keyboard.press("Escape")
    page.unroute("**/api/recommend*")
    shows(page, "list", films.recommend(8))
    expect(page.locator("#problem")).to_have_count(0)
    with page.expect_request("**/api/ratings*"):
        look_at(page, 8)


def test_a_page_opened_in_an_outage_starts_when_it_ends(page):
    page.route("**/api/*", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.reload()
    expect(page.locator("#problem")).to_contain_text("502")
    page.unroute("**/api/*")
    expect(page.locator("#list .title")).to_have_count(10)


def test_the_printed_link_opens_the_page_and_leaves_no_key_in_the_address(browser, serve, model_file):
    site = serve(model_file, "--store", "store.db", default_access=True)
    with visiting(browser, site) as page:
        expect(page.locator("#unlock")).to_be_visible()
        page.goto(site.link)  # in a tab that is already on the page
        expect(page.locator("#list .title")).to_have_count(10)
        page.get_by_text("Forget the key").click()
        page.goto("about:blank")
        page.goto(f"{site.link}&user=7")
        expect(page.locator("#history-title")).to_contain_text("7")
        expect(page).to_have_url(f"{site.url}/#user=7")
        page.reload()
        expect(page.locator("#list .title")).to_have_count(10)


def test_typing_replaces_a_wrong_key(page):
    page.get_by_text("Forget the key").click()
    page.get_by_label("Key", exact=True).fill("barley")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_have_text("That is not the key.")
    page.keyboard.type("sesame\n")
    expect(page.locator("#list .title")).to_have_count(10)


def test_a_link_to_a_user_leads_back_to_a_visitor_who_can_rate_once_a_click(page, site):
    page.goto(f"{site.url}/#user=nobody")
    page.reload()
    expect(page.locator("#history-title")).to_have_text("Unknown user nobody")
    expect(page.locator("#list-title")).to_have_text("Popular with everyone")
    expect(page.locator("#list-note")).to_contain_text("Nothing is known of user nobody")
    page.get_by_text("Back to visitor").click()
    expect(page.locator("#found .stars")).to_have_count(30)
    first = page.locator("#list .title").first.inner_text()
    page.locator("#list").get_by_label("Rate 5").first.click()
    expect(page.locator("#list .title").first).not_to_have_text(first)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("#history .title")).to_have_text([first])


def test_search_goes_on_and_takes_the_filters(page, site):
    expect(page.locator("#found .title")).to_have_count(30)
    page.locator("#found").get_by_text("Show more").click()
    shows(page, "found", get(site.client, "items", n=60))
    page.get_by_label("Filter by genres").select_option("Western")
    shows(page, "found", get(site.client, "items", where="genres=Western"))
    page.get_by_label("Type a filter").fill("genre=Horror")
    page.keyboard.press("Enter")
    expect(page.locator("#list")).to_contain_text("Did you mean 'genres'")
    page.get_by_label("Remove genre=Horror").click()
    expect(page.locator("#list .title")).to_have_count(10)


def test_a_shop_has_modes_a_cart_and_what_is_bought_together(browser, serve, shop, tmp_path):
    shop.save(tmp_path / "shop.corate")
    site = serve("shop.corate")
    with visiting(browser, site) as page:
        page.locator("#found .pick", has_text="I bought this").first.click()
        [added] = get(site.client, "items", n=1)
        shows(page, "list", shop.recommend(history=[added["item"]]))
        expect(page.locator("#history .facts")).to_contain_text(f"brand {added['facts']['brand']}")
        expect(page.locator("#history .facts")).to_contain_text(f"id {added['item']}")
        assert page.locator(".stars, #list .figure").count() == 0
        look_at(page, 7)
        expect(page.locator("#history-note")).to_contain_text(f"{len(pipeline_of(shop).people.history(7).items)} items")
        most = get(site.client, "ratings", user=7, order="count")[0]
        expect(page.locator("#history .deed").first).to_contain_text(f"{most['count']} times")
        for name, mode in {"Next": "next", "Buy again": "again", "Trending": "trending"}.items():
            page.get_by_role("button", name=name, exact=True).click()
            shows(page, "list", shop.recommend(7, mode=mode))
        page.get_by_label("Type a filter").fill("price<=5")
        page.keyboard.press("Enter")
        [cheap] = get(site.client, "items", q="Spaghetti", n=1, where="price<=5")
        page.get_by_label("Search").fill(cheap["title"])
        page.locator("#found").get_by_label(f"Add to cart: {cheap['title']}", exact=True).click()
        shows(page, "list", shop.recommend(7, cart=[cheap["item"]], where="price<=5"))
        page.locator("#cart .title").click()
        page.get_by_text("Bought together").click()
        shows(page, "similar", shop.similar(cheap["item"], 8, relation="together", where="price<=5"))


def test_markup_stays_text_and_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 340, "height": 700})
    search(page, "onerror")
    page.locator("#found").get_by_label("Rate 5").click()
    expect(page.locator("#list .because").first).to_contain_text("<img src=x")
    expect(page.locator("#history-title")).to_be_in_viewport()
    stars, remove = (page.locator(f"#found {part}").bounding_box() for part in (".stars", ".remove"))
    assert stars["y"] + stars["height"] <= remove["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    look_at(page, "<b>" + "x" * 200)
    expect(page.locator("#history-title")).to_contain_text("<b>x")
    assert page.locator("main img, main b").count() == 0 and page.title() == "corate"
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_rated_film_shows_its_rating_and_is_not_recommended(page, site):
    search(page, "vampire ferry")
    page.locator("#found").get_by_label("Rate 1").click()
    page.locator("#found .title").click()
    expect(page.locator("#past")).to_have_text("You rated this 1.")
    expect(page.locator("#reasons")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#item .verdict, #terms")).to_have_count(0)
    [rated] = get(site.client, "ratings", user=7, n=1)
    page.goto(f"{site.url}/#user=7&item={rated['item']}")
    expect(page.locator("#past")).to_contain_text(f"User 7 rated this {rated['rating']:g}")
    expect(page.locator("#item .verdict, #terms")).to_have_count(0)


def test_a_double_enter_rates_one_film_and_clear_can_be_undone(page):
    # Every press then seems to come at one instant, however slow the machine is.
    page.evaluate("() => { Object.defineProperty(Event.prototype, 'timeStamp', { get: () => 1 }) }")
    first = page.locator("#list .title").first.inner_text()
    page.locator("#list").get_by_label("Rate 5").first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#list .title").first).not_to_have_text(first)
    expect(page.locator("#list :focus")).to_have_attribute("aria-label", "Rate 5")
    page.keyboard.press("Enter")
    expect(page.locator("#history .title")).to_have_text([first])

    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page.locator("#history")).to_have_text("You cleared 1 rating.")
    second = page.locator("#found .title").nth(2).inner_text()
    page.locator("#found").get_by_label("Rate 2").nth(2).click()
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator("#history .title")).to_have_text([second, first])
    expect(page.locator("#history .lit")).to_have_count(2 + 5)


def test_search_names_a_changed_word_and_a_filter_that_hides_the_results(page):
    search(page, "vampyre")
    expect(page.locator("#found-card")).to_contain_text("Searched for “vampire” instead")
    page.get_by_label("Filter by genres").select_option("Western")
    expect(page.locator("#found")).to_contain_text("The filter genres=Western hides 1 result.")
    page.get_by_text("Clear the filters").click()
    expect(page.locator("#found .title")).to_have_text(["Vampire Ferry"])


def test_a_sold_out_product_leaves_an_open_list_and_cannot_go_in_the_cart(browser, serve, shop, tmp_path):
    shop.save(tmp_path / "shop.corate")
    site = serve("shop.corate", "--refit-every", "never")
    [best] = get(site.client, "recommend", user=7, n=1)
    with visiting(browser, site) as page:
        look_at(page, 7)
        expect(page.locator("#list .title").first).to_have_text(best["title"])
        page.get_by_label("Search").fill(best["title"])
        found = page.locator("#found li").first
        expect(found.locator(".title")).to_have_text(best["title"])
        expect(found.locator(".pick")).to_have_count(1)
        post(site.client, "items", {"item": best["item"], "available": False}, {"item": 900, "title": "Quince"})
        expect(page.locator("#list .title").first).not_to_have_text(best["title"])
        expect(found.locator(".unavailable")).to_have_text("Sold out")
        expect(found.locator(".pick")).to_have_count(0)
        expect(page.locator("#summary")).to_contain_text(f"{len(shop.items) + 1} items (1 sold out)")


def test_a_long_history_is_searched_and_sorted_and_half_stars_can_be_given(browser, serve, tmp_path):
    films = pl.DataFrame({"item": [f"film {number}" for number in range(400)]})
    films.with_columns(
        user=pl.lit("ann"),
        rating=5 - pl.int_range(400) % 10 / 2,
        date=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(400)),
    ).write_csv(tmp_path / "ratings.csv")
    with visiting(browser, serve("ratings.csv", "--model", "popular")) as page:
        page.locator("#found").get_by_label("Rate 3.5").first.click()
        page.locator("#history .title").click()
        expect(page.locator("#past")).to_have_text("You rated this 3.5.")
        page.keyboard.press("Escape")
        look_at(page, "ann")
        for count in (100, 200, 400):
            page.locator("#history").get_by_text("Show more").click()
            expect(page.locator("#history .title")).to_have_count(count)
        page.get_by_role("button", name="Latest").click()
        expect(page.locator("#history .deed").first).to_have_text("rated 0.52021-02-03")
        page.get_by_label("Find in this history").fill("film 123")
        expect(page.locator("#history .title")).to_have_text(["film 123"])
