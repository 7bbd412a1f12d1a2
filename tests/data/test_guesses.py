"""A column's cells must bear out the role that its name or its place suggests."""

import random

import pytest

import corate
from corate import CorateError
from corate.reading.reader import read_events

FOODS = ["Tea", "Scone", "Jam", "Bread", "Soup", "Toast", "Juice", "Cake"]


def lines(pattern, header=None):
    """Write 20 orders of 3 lines, by 7 customers."""
    chance = random.Random(0)
    rows = [] if header is None else [header]
    for order in range(20):
        for place, item in enumerate(chance.sample(range(8), 3), 1):
            line = len(rows) + (header is None)
            facts = {"order": 900 + order, "line": line, "user": order % 7, "item": item, "food": FOODS[item]}
            facts |= {"day": f"2024-03-{1 + order // 4:02}", "clock": f"{9 + order % 4:02}:{order:02}:00"}
            rows.append(pattern.format(**facts, group=item % 3 + 1, till=order % 2 + 1, place=place, aisle=item % 2))
    return "\n".join(rows) + "\n"


def counts(ratings):
    """Return the numbers of users, items and steps."""
    return len(ratings.users), len(ratings.items), int(ratings.feedback.log.step_starts().sum())


@pytest.mark.parametrize(
    ("header", "pattern", "expected"),
    [
        ("Buyer,SKU,Transaction ID,Order ID", "b{user},{item},{line},{order}", (7, 8, 20)),
        ("SKU,Transaction ID,Order ID", "{item},{line},{order}", (20, 8, 20)),
        ("Buyer,SKU,Transaction ID,Record,Date", "b{user},{item},{line},{order},{day} {clock}", (7, 8, 20)),
        ("Buyer,order_item_id,Title,order_id", "b{user},{line},{food},{order}", (7, 8, 20)),
        ("app_id,domain_userid,ti_sku", "web,c{user},{item}", (7, 8, 60)),
        ("seller_user_id,order_id,sku", "{till},{order},{item}", (20, 8, 20)),
        ("user,platform,meta_track_name,service_track_uri", "{user},web,{food},x:track:{item}", (7, 8, 60)),
        ("order_id,item_id,product_id,customer", "{order},{line},{item},{user}", (7, 8, 20)),
        ("Transaction ID,Buyer,Item,Date", "{line},{user},{food},{day} {clock}", (7, 8, 20)),
        (None, "{day},{clock},{order},{food}", (20, 8, 20)),
        (None, "{order},{day},{clock},{food},{group}.50", (20, 8, 20)),
        (None, "{day} {clock},{order},{food}", (20, 8, 20)),
    ],
)
def test_roles_go_to_the_columns_that_fit_them(read, header, pattern, expected):
    assert counts(read(lines(pattern, header))) == expected


def test_an_id_is_surer_than_a_name_that_changes_or_is_shared(read):
    text = lines("Ann {user},b{user}@example.com,{food},70{item}", "Buyer Name,Buyer Email,Item Name,Listing ID")
    ratings = read(text.replace("Tea", "Green tea", 1).replace("Ann 1", "Ann 2"))
    assert counts(ratings) == (7, 8, 60) and ratings.catalog["title"][0] == "Tea"


@pytest.mark.parametrize(
    ("header", "pattern", "cause", "columns"),
    [
        (None, "{till},{order},{food}", "each item with one user", "user=2,item=3"),
        (None, "{line},u{user},{food},{day}", "numbers the rows", "user=2,item=3"),
        (None, "u{user},web,{day},{food}", "has one value", "user=1,item=4"),
        (None, "{day},{clock},{food},{order}", "goes with the time", "user=4,item=3"),
        (None, "{day} {clock},{order},{place},{food},1", "numbers the lines", "user=2,item=4"),
        (None, "{order},{place}0,500011200000{item}", "numbers the lines", "user=1,item=3"),
        (None, "{order},{day},Cashier {user},{food},1", "same on all rows of each order", "user=1,item=4"),
        (None, "{order},{day} {clock},aisle {aisle},{food}", "twice in one order", "user=1,item=4"),
        ("day,track,ms,who", "{day},{food},{line}{line},u{user}", "differs in every row", "user=who"),
        ("device,track,who", "phone{till},{food},u{user}", "only values such as 'phone1'", "user=who"),
    ],
)
def test_a_guess_that_fails_its_role_is_asked_about(read, header, pattern, cause, columns):
    with pytest.raises(CorateError, match=f"{cause}.*--columns user="):
        read(lines(pattern, header))
    assert len(read(lines(pattern, header), columns=columns).items) == 8


@pytest.mark.parametrize(
    ("header", "pattern", "glue"),
    [
        ("", "{n}\tU{n}\t11/13/2019 9:10:00 AM\t{codes}", " "),
        ("user_id\ttime\thistory\n", "U{n}\t2024-03-01\t{codes}", " "),
        ("user\titems\n", "U{n}\t{codes}", ","),
        ("order_id\tproducts\n", "{n}\t{words}", ", "),
        ("order_id\tproducts\n", "{n}\t['{words}']", "', '"),
    ],
)
def test_lists_in_a_cell_are_refused(read, header, pattern, glue):
    chance = random.Random(0)
    picks = [chance.sample(range(8), 3) for _ in range(30)]
    rows = [
        pattern.format(n=n + 1, codes=glue.join(f"N{at}" for at in pick), words=glue.join(FOODS[at] for at in pick))
        for n, pick in enumerate(picks)
    ]
    with pytest.raises(CorateError, match="lists in the cells"):
        read(header + "\n".join(rows))


def test_receipts_that_are_counted_anew_each_day_are_not_merged(read):
    text = "Date,Time,Receipt,Item\n" + "".join(
        f"2024-03-0{day},1{number}:0{day},{number},{food}\n"
        for day in range(1, 5)
        for number in range(1, 4)
        for food in FOODS[day : day + 2]
    )
    with pytest.raises(CorateError, match="come again on other days"):
        read(text)
    assert len(read(text, columns="user=Receipt").users) == 3


def test_times_of_day_are_never_users(read):
    with pytest.raises(CorateError, match="no column is named as"):
        read(lines("{day},{clock},{order}"))


def test_a_name_with_commas_is_no_list(read):
    assert len(read(lines('{user},"{food}, size {group}, red"', "user,item")).items) == 8


def test_one_listeners_artists_are_not_users(write):
    path = write(lines("{day} {clock},Band {group},Record {till},{food}", "utc_time,artist,album,track"))
    with pytest.raises(CorateError, match=r"no column names a user.*--visitors"):
        corate.read(path, columns="item=track")
    path = write(lines("{day} {clock},Record {till},{food}", "utc_time,album,track"))
    assert read_events(path)["user"].to_list() == ["visitor"] * 60


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("event_date,collected", "{day},{day} {clock}"),
        ("date,derived_tstamp", "{day},{day}T{clock}Z"),
        ("etl_tstamp,collector_tstamp", "{day} 23:00,{day} {clock}"),
        ("signup_date,order_date", "2020-01-1{user} 10:00,{day} {clock}"),
        ("shipped_at,date,time", "{day} 23:00,{day},{clock}"),
    ],
)
def test_the_finest_time_of_the_event_is_taken(read, header, pattern):
    plain = read(lines("{user},{item},{day} {clock}", "user,item,time"))
    assert read(lines("{user},{item}," + pattern, "user,item," + header)).to_events().equals(plain.to_events())


@pytest.mark.parametrize("fact", ["{group}", "{group}.5", "kind {group}", "{item}"])
def test_a_fact_about_the_item_is_no_rating(read, fact):
    assert read(lines("u{user},p{item}," + fact)).feedback.scale.kind == "events"


@pytest.mark.parametrize(
    ("name", "values"), [("weight", [0.33, 0.67, 1]), ("confidence", [1, 2, 5]), ("watched", [0.1, 0.5, 0.9])]
)
def test_a_light_weight_is_no_dislike(read, name, values):
    text = f"user,item,{name}\n" + "".join(f"a,{n},{value}\n" for n, value in enumerate(values))
    feedback = read(text).feedback
    assert (feedback.scale.preference(feedback.by_user.values) > 0).all()
    assert read(text, kind="ratings").feedback.scale.kind == "ratings"


def test_a_tills_many_codes_are_asked_about_and_the_answer_is_enough(read):
    text = "".join(
        f"003;{1 + order % 2};{4000 + order};{1 + order:02}0324;10{order:02};500011200000{(order + line) % 8};1;2,50\n"
        for order in range(25)
        for line in range(3)
    )
    with pytest.raises(CorateError, match=r"Say which they are.*3 \('4000'\).*6 \('5000112000000'\)"):
        read(text)
    ratings = read(text, columns="user=3,item=6")
    assert ratings.to_events().columns == ["user", "item"] and counts(ratings)[:2] == (25, 8)
    assert read(text, columns="user=3,item=6,time=4").to_events()["time"][0] == 1709251200  # 1 March 2024


def test_barcodes_are_never_times(read):
    assert "time" not in read(lines("u{user},{food},{place},4006381{line:06}")).to_events()
