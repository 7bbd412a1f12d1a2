"""Recorded lists, what is credited to them, and experiments, on both kinds of store."""

import json
import time

import pytest
from service.running import eventually, get, post
from typer.testing import CliRunner

import corate
from corate.cli.app import app
from corate.demo import shop_tables
from corate.service.results import experiments, made_up, pruning, recording, tally
from corate.service.results.lists import ListIds, ShownList, now
from corate.service.results.tables import DAY, OF_USERS, fold_user, writing
from corate.service.state.changes import Change, user_key
from corate.service.state.folds import fold

MINUTE = 60


@pytest.fixture(scope="module")
def small_shop():
    events, products = shop_tables()
    return corate.fit(events, "popular", items=products)


@pytest.fixture
def start(connect, small_shop, monkeypatch):
    monkeypatch.setattr("corate.service.results.recorder._SETTLING", 0)
    return lambda *address: connect(*address, recommender=small_shop)


@pytest.fixture
def site(start, address):
    return start(address)


def show(site, user, placement="home", **query):
    return get(site, "recommend", user=user, placement=placement, explore=0, **query)


def did(site, user, event, row, **fields):
    post(site, "events", {"user": user, "event": event, "item": row["item"], **fields})


def earned(site, *measures):
    return {row["placement"]: tuple(row[name] for name in measures) for row in get(site, "results")}


def count(site, table):
    return site.store.database.run(f"SELECT count(*) FROM {table}")[0][0]


def begin(site, arms, metric="revenue", name="test", placement="home"):
    return site.post("/api/experiments", json={"name": name, "placement": placement, "metric": metric, "arms": arms})


def test_only_a_list_with_a_placement_is_recorded(site):
    plain = get(site, "recommend", user="ann", offset=2)
    assert get(site, "results") == []
    rows = show(site, "ann", offset=2)
    assert rows == [row | {"list": rows[0]["list"]} for row in plain]
    assert earned(site, "lists") == {"home": (1,)}
    [(list_id, items, first_rank, model)] = site.store.database.run(
        "SELECT id, items, first_rank, model FROM corate_lists"
    )
    assert (list_id.hex(), json.loads(items)) == (rows[0]["list"], [row["item"] for row in rows])
    assert (first_rank, model) == (3, get(site, "refit")["generation"])

    item = rows[0]["item"]
    assert get(site, "similar", item=item, placement="product")[0]["list"]
    assert get(site, "rank", user="ann", item=item, placement="search")[0]["list"]
    assert get(site, "recommend", history=item, placement="home")[0]["list"] != rows[0]["list"]
    assert show(site, "ann", where="price<0") == []
    assert earned(site, "lists") == {"home": (2,), "product": (1,), "search": (1,)}
    [first, *_] = get(site, "results", by="day")
    assert first["day"] == time.strftime("%Y-%m-%d", time.gmtime(int(rows[0]["list"][:14], 16) / 1e6))


def test_a_click_goes_to_its_list_or_else_the_latest_that_showed_the_item(site):
    home, cart, moment = show(site, "ann", n=6), show(site, "ann", "cart", n=2), time.time()
    did(site, "ann", "click", home[0], list=home[0]["list"], id="once")
    did(site, "ann", "click", home[0], list=home[0]["list"], id="once")
    did(site, "ann", "view", home[0], list=home[0]["list"])
    did(site, "ann", "click", cart[1])
    did(site, "ann", "click", home[2], time=int(moment + 29 * MINUTE))
    did(site, "ann", "click", home[3], time=int(moment + 31 * MINUTE))
    did(site, "ann", "click", home[4], time=int(moment - MINUTE))
    did(site, "bob", "click", home[5])
    show(site, "bob", "later")
    assert earned(site, "clicks", "click_rate") == {"home": (2, 2), "cart": (1, 1), "later": (0, 0)}


def test_a_purchase_follows_its_click_and_a_return_takes_its_revenue_back(site):
    rows, week_ago = show(site, "ann"), int(time.time()) - 7 * 86_400
    named = {"list": rows[0]["list"]}
    did(site, "ann", "click", rows[0], time=week_ago + 10 * MINUTE, **named)
    did(site, "ann", "click", rows[1], time=week_ago - 10 * MINUTE, **named)
    show(site, "ann", "cart")
    did(site, "ann", "purchase", rows[0], revenue=30, count=3, basket="first")
    did(site, "ann", "purchase", rows[0], revenue=8)
    did(site, "ann", "purchase", rows[1], revenue=100)
    did(site, "ann", "purchase", rows[2], revenue=1000)
    did(site, "bob", "purchase", rows[3], revenue=0.5, **named)
    assert earned(site, "purchases", "revenue") == {"home": (3, 38.5), "cart": (0, 0)}

    did(site, "ann", "return", rows[0], basket="first")
    did(site, "ann", "return", rows[1])
    assert earned(site, "returns", "revenue")["home"] == (1, 28.5)
    did(site, "ann", "refund", rows[0], revenue=-99, count=2, basket="first")
    did(site, "bob", "return", rows[3])
    did(site, "bob", "return", rows[3])
    assert earned(site, "returns", "revenue")["home"] == (3, 8)
    site.refit()
    assert earned(site, "purchases", "revenue")["home"] == (3, 8)


def one_list(store, user):
    shown = ShownList(*ListIds().next(), user_key(store.identity, user), "home", '["1"]', 1, 0)
    return shown, recording.Batch([shown], [])


def click(user, shown):
    return Change("add", user, "1", int(time.time()), 1.0, "view", "interest", list_id=shown.id.hex())


def test_an_event_waits_for_a_list_that_its_worker_has_yet_to_write(store, monkeypatch):
    monkeypatch.setattr(tally, "_LONGEST_WAIT", DAY)
    recording.record(store, one_list(store, "bob")[1])
    shown, batch = one_list(store, "ann")
    store.write([click("ann", shown)])
    tally.credit_step(store, now())
    for _ in range(2):
        recording.record(store, batch)
        tally.credit_step(store, now())
    assert store.database.run("SELECT sum(lists), sum(clicks) FROM corate_sums") == [(2, 1)]


def test_two_workers_that_credit_together_count_an_event_once(store, monkeypatch):
    shown, batch = one_list(store, "ann")
    recording.record(store, batch)
    store.write([click("ann", shown)])
    read = tally._ledger

    def overtaken(*arguments):
        ledger = read(*arguments)
        monkeypatch.setattr(tally, "_ledger", read)
        tally.credit_step(store, now())
        return ledger

    monkeypatch.setattr(tally, "_ledger", overtaken)
    tally.credit_step(store, now())
    assert store.database.run("SELECT clicks FROM corate_sums") == [(1,)]


def test_erasure_covers_lists_credits_and_experiments(site):
    begin(site, {"a": {}, "b": {}})
    did(site, "ann", "click", show(site, "ann")[0])
    assert earned(site, "clicks") == {"home": (1,)}
    assert [count(site, table) for table in OF_USERS] == [1, 1, 1]
    _, unwritten = one_list(site.store, "ann")
    show(site, "ann")
    assert site.delete("/api/ratings?user=ann").status_code == 200
    recording.record(site.store, unwritten)
    assert [arm["users"] for arm in get(site, "experiments/test")["arms"]] == [0, 0]
    assert [count(site, table) for table in OF_USERS] == [0, 0, 0]


def test_a_visit_s_click_earns_the_purchase_of_the_user_that_it_is_folded_into(site):
    begin(site, {"a": {}, "b": {}})
    [row, *_] = show(site, "visit")
    did(site, "visit", "click", row)
    assert earned(site, "clicks") == {"home": (1,)}
    with writing(site.store) as (session, _):
        fold_user(session, *(user_key(site.store.identity, user) for user in ("visit", "ann")))
    did(site, "ann", "purchase", row, revenue=5)
    assert earned(site, "revenue") == {"home": (5,)}
    assert sum(arm["value"] for arm in get(site, "experiments/test")["arms"]) == 5


def test_an_account_is_shown_the_arm_in_which_its_visit_is_counted(site):
    begin(site, {"a": {}, "b": {}, "c": {}})
    arms = [show(site, f"visit{number}")[0]["arm"] for number in range(12)]
    eventually(lambda: count(site, "corate_members") == 12)
    post(site, "users", *({"user": f"account{number}", "same_as": f"visit{number}"} for number in range(12)))
    assert [show(site, f"account{number}")[0]["arm"] for number in range(12)] == arms
    assert [arm["users"] for arm in get(site, "experiments/test")["arms"]] == [arms.count(arm) for arm in "abc"]


def test_a_visit_that_logs_in_while_its_click_is_credited_leaves_nothing_behind(store, monkeypatch):
    experiment = experiments.Experiment("test", "home", "clicks", {"a": {}, "b": {}}, started=0)
    with writing(store) as (session, _):
        session.insert("corate_experiments", experiments.COLUMNS, [experiment.row()])
    shown, batch = one_list(store, "visit")
    batch.members.append(recording.Member(shown.user_key, "test", "b", shown.time, 0))
    recording.record(store, batch)
    store.write([click("visit", shown)])
    read = tally._ledger

    def overtaken(*arguments):
        ledger = read(*arguments)
        fold(store, [("visit", "ann")])
        return ledger

    monkeypatch.setattr(tally, "_ledger", overtaken)
    while tally.credit_step(store, now()):
        continue
    ann = user_key(store.identity, "ann")
    assert store.database.run("SELECT user_key, arm, value FROM corate_members") == [(ann, "b", 1)]
    assert store.database.run("SELECT user_key FROM corate_credits") == [(ann,)]


def test_a_list_that_is_written_after_its_visit_logged_in_goes_to_the_account(store):
    shown, batch = one_list(store, "visit")
    store.write([click("visit", shown)._replace(list_id=None)])
    fold(store, [("visit", "ann")])
    recording.record(store, batch)
    tally.credit_step(store, now())
    assert store.database.run("SELECT lists, clicks FROM corate_sums") == [(1, 1)]


def test_old_lists_are_pruned_and_their_sums_stay(site):
    did(site, "ann", "click", show(site, "ann")[0])
    before = get(site, "results")
    for days, left in ((29, (1, 1)), (31, (0, 1)), (121, (0, 0))):
        while pruning.prune_step(site.store, now() + days * DAY):
            continue
        assert (count(site, "corate_lists"), count(site, "corate_credits")) == left
    assert get(site, "results") == before
    assert count(site, "corate_log") == 1


def test_an_experiment_judges_all_that_users_do_after_their_first_list(start, address):
    site, other = start(address), start(address)
    item = get(site, "recommend", user="x", n=30)[-1]
    did(site, "u0", "purchase", item, revenue=500, basket="old")
    assert (
        begin(site, {"a": {}, "b": {"where": {"price": [1.5, 2]}, "n": 3}, "c": {"holdout": True}}).status_code == 200
    )
    arms = {}
    for user in map("u{}".format, range(18)):
        answers = [each.get("/api/recommend", params={"user": user, "placement": "home"}) for each in (site, other)]
        [arm] = {answer.headers["corate-arm"] for answer in answers}
        rows = answers[0].json()
        assert (
            len(rows) == {"a": 10, "b": len(get(site, "recommend", user=user, n=3, where="price=1.5|2")), "c": 0}[arm]
        )
        assert all(row["arm"] == arm for row in rows)
        arms[user] = arm
    eventually(lambda: count(site, "corate_members") == len(arms))
    assert sum(row[0] for row in site.store.database.run("SELECT past_revenue FROM corate_members")) == 500
    assert sum(row[0] for row in site.store.database.run("SELECT past_events FROM corate_members")) == 1
    for number, user in enumerate(arms):
        did(site, user, "purchase", item, revenue=number)
    did(site, "u0", "return", item, basket="old")
    did(site, "u5", "return", item)
    did(site, "stranger", "purchase", item, revenue=77)

    report = get(site, "experiments/test")
    assert report["verdict"] is None and "too early" in report["summary"]
    for arm in report["arms"]:
        spent = [0 if user == "u5" else number for number, user in enumerate(arms) if arms[user] == arm["arm"]]
        assert (arm["users"], arm["value"]) == (len(spent), pytest.approx(sum(spent) / max(len(spent), 1)))

    ended = site.delete("/api/experiments/test").json()
    assert ended["ended"] and ended["arms"] == report["arms"]
    did(site, "u1", "purchase", item, revenue=9)
    assert "arm" not in show(other, "u1")[0]
    while pruning.prune_step(site.store, now()):
        continue
    assert count(site, "corate_members") == 0
    assert get(other, "experiments") == [ended]


def test_an_arm_adds_to_the_conditions_of_a_question(start):
    site = start()
    begin(site, {name: {"where": "price<=5"} for name in "ab"})
    expected = get(site, "recommend", user="ann", where=["price<=5", "price>=3"])
    assert [row["item"] for row in show(site, "ann", where="price>=3")] == [row["item"] for row in expected] != []


def test_a_wrong_experiment_is_refused(start):
    site, two = start(), {"a": {}, "b": {}}
    for arms, cause in (
        ({"a": {}}, "at least 2"),
        ({"a": {}, "b": {"diversty": 0.3}}, "diversity"),
        ({"a": {}, "b": {"where": "colour=red"}}, "Arm b"),
        ({"a": {}, "b": {"user": "7"}}, "not to an arm"),
        ({"a": {"share": 0.5}, "b": {"share": 0.4}}, "add up to 1"),
    ):
        answer = begin(site, arms)
        assert answer.status_code == 422 and cause in answer.json()["error"]
    assert [begin(site, two).status_code for _ in range(2)] == [200, 200]
    assert begin(site, two, name="rival").status_code == 409
    assert begin(site, two, placement="cart").status_code == 409
    assert site.get("/api/experiments/rival").status_code == 404


def test_the_command_line_gives_the_same_rows(start):
    site = start()
    made_up.fill(site.store)
    made_up.fill(site.store)
    show(site, "ann")
    rows = get(site, "results", by="day")
    assert len(rows) == 3 * 28 + 1
    assert [row["placement"] for row in rows if not row.pop("made_up")] == ["home"]
    printed = CliRunner().invoke(app, ["results", site.store.address, "--by", "day", "--format", "json"])
    assert json.loads(printed.stdout) == rows
    assert "'list' wins" in printed.stderr
