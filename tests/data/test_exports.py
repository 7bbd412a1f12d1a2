"""Made-up files in the layouts of real shop and event exports."""

import json
import re
import shlex
from collections import Counter
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import corate
from corate import CorateError, output
from corate.reading.reader import read_events

EXPORTS = Path(__file__).parent / "exports"


def export(name, **options):
    return corate.read(EXPORTS / name, **options)


def followed(message):
    """Return the first flag that a message advises, as a keyword."""
    flag, value = shlex.split(re.search(r"--[a-z-]+ ('[^']+'|[^ ]+?)(?=[.,;]? |\.?$)", message)[0])
    return {flag[2:].replace("-", "_"): value}


@pytest.mark.parametrize(
    ("name", "summary", "kinds"),
    [
        ("retailrocket.csv", "55 events, 10 users, 14 items", {"view": 40, "addtocart": 11, "transaction": 4}),
        ("ga4_userid.csv", "64 events, 10 users, 13 items", None),
        ("taobao.csv", "56 events, 10 users, 14 items", None),
        ("yoochoose_clicks.dat", "60 events, 12 users, 14 items", None),
        ("yoochoose_buys.dat", "60 events, 12 users, 13 items", None),
        ("instacart.csv", "60 purchases, 12 users, 14 items", None),
        ("lastfm1k.tsv", "60 events, 12 users, 14 items", None),
        ("lastfm360k.tsv", "60 counts from 20 to 4,471, 12 users, 14 items", None),
        ("orders_status.csv", "39 events, 10 users, 11 items", {"delivered": 30, "returned": 9}),
        ("shopify.csv", "36 events, 9 users, 12 items", {"paid": 30, "refunded": 6}),
        ("shopify_some_skus.csv", "36 events, 9 users, 14 items", None),
        ("woocommerce.csv", "27 events, 8 users, 12 items", {"Completed": 27}),
        ("woocommerce_nosku.csv", "27 events, 8 users, 12 items", {"Completed": 27}),
        ("guest_zero.csv", "60 purchases, 6 users, 6 guests, 14 items", None),
        ("anime_rating.csv", "60 ratings from 6 to 10, 12 users, 14 items", None),
        ("anime_watched.csv", "120 ratings from 6 to 10, 20 users, 12 items", None),
    ],
)
def test_an_export_needs_no_flag(name, summary, kinds):
    ratings = export(name)
    assert repr(ratings) == summary
    assert kinds is None or Counter(ratings.to_events()["event"]) == kinds


def test_views_with_no_quantity_are_kept_and_not_set_is_no_item():
    table = pl.read_csv(EXPORTS / "ga4.csv", infer_schema=False).filter(pl.col("item_id") != "(not set)")
    events = export("ga4.csv").to_events()
    assert Counter(events["event", "item", "user"].rows()) == Counter(
        table["event_name", "item_id", "user_pseudo_id"].rows()
    )


def test_an_orders_status_and_time_cover_all_its_lines():
    events = export("shopify.csv").to_events().group_by("basket").agg(pl.col("event", "time").n_unique(), pl.len())
    assert events.drop("basket").rows() == [(1, 1, 3)] * 12


@pytest.mark.parametrize("model", ["auto", "knn", "ease", "als", "popular"])
def test_what_everyone_returned_comes_last(model):
    listed = corate.fit(export("orders_status.csv"), model).recommend(1, n=20)["item"].to_list()
    assert listed and 1 not in listed[:-1]


@pytest.mark.parametrize(
    ("names", "kept", "undone", "values"),
    [
        ("is_returned", "0", "1", [1, -1]),
        ("Cancelled at", "", "2024-03-01", [1]),
        ("order_status,payment_status", "cancelled,paid\n3,c,x,done,paid", "done,refunded", [-1, 1]),
        ("Refunded amount", "0", "1", [1, 1]),
    ],
)
def test_another_column_may_undo_an_order(read, names, kept, undone, values):
    ratings = read(f"order_id,customer,sku,{names}\n1,a,x,{kept}\n2,b,x,{undone}\n")
    assert ratings.feedback.by_user.values.tolist() == values


@pytest.mark.parametrize("footer", ["Total,,,,,,,,,,,,,,,,51", "```"])
def test_a_footer_changes_nothing(read, footer):
    text = (EXPORTS / "shopify.csv").read_text()
    assert read(text + footer).to_events().equals(read(text).to_events())


def test_kinds_are_kept_apart():
    roles = dict(export("rees46.csv").feedback.shape.vocabulary)
    assert roles == {"view": "interest", "cart": "interest", "remove_from_cart": "against", "purchase": "goal"}


@pytest.mark.parametrize("name", ["weight", "rating"])
def test_a_weight_for_each_kind_is_no_rating(read, name):
    ratings = read(f"user,item,event,{name}\na,x,purchase,5\na,x,view,1\na,y,cart,3\n")
    assert ratings.feedback.scale.kind == "events" and ratings.feedback.by_user.values.tolist() == [1, 0.5]


def test_an_unknown_kind_is_noted_and_can_be_given_a_role(read):
    text = "user,item,event\na,x,buy\na,y,zap\nb,y,Zap\n"
    ratings = read(text)
    assert ratings.feedback.shape.vocabulary == (("Zap", "interest"), ("buy", "goal"))
    assert read(text, **followed(ratings.findings[0])).feedback.by_user.values.tolist() == [1, 1, 1]
    assert len(read(text, events={"zap": "ignore"})) == 1
    with pytest.raises(CorateError, match="event=NAME"):
        read("a,x\n", events="zap=goal")


@pytest.mark.parametrize("guest", ["", "NA", "guest", "Gast", "NULL"])
@pytest.mark.parametrize("order", ["order_id", "date"])
def test_each_guest_order_is_a_user_with_no_id(read, guest, order):
    text = f"{order},customer,sku,quantity\n1,{guest},x,1\n1,{guest},y,1\n2,7.0,x,2\n3,{guest},y,1\n"
    ratings = read(text)
    assert ratings.to_events()["user", "item"].rows() == [(7, "x"), (None, "x"), (None, "y"), (None, "y")]
    assert ratings.feedback.by_user.lengths.tolist() == [1, 2, 1]
    assert repr(read(text, **followed(ratings.findings[0]))) == "1 purchase, 1 user, 1 item"


def test_ids_that_pandas_made_floats():
    users = export("float_ids.csv").users
    assert users.find(13001) == users.find("13001") == users.find("13001.0") == 0


@pytest.mark.parametrize("name", ["imdb.csv", "letterboxd.csv"])
def test_one_persons_ratings_are_a_visitors(name):
    with pytest.raises(CorateError, match=r"one person's ratings.*--visitors"):
        export(name)
    events = read_events(EXPORTS / name)
    assert (len(events), events["user"].n_unique()) == (30, 1) and events["item"][0].startswith("Amber")


def test_the_advice_for_one_persons_ratings_works(read):
    titles = {1: "Amber Road (1990)", 2: "Birch Road (1991)", 3: "Birch Road (1950)", 4: "Other (2000)"}
    recommender = corate.fit(read("a,1,5\na,4,5\nb,2,0.5\nb,3,4\n", items=titles), "knn")
    listed = recommender.recommend(visitors=EXPORTS / "letterboxd.csv", n=4)["item"].to_list()
    assert sorted(listed) == [2, 3, 4]  # the ambiguous title is skipped, and the other is taken as seen


@pytest.mark.parametrize(("name", "layout"), [("adjacency.txt", "adjacency"), ("netflix_combined.txt", "blocks")])
def test_another_layout_is_named(name, layout):
    with pytest.raises(CorateError, match=layout):
        export(name)


def test_a_leading_count_is_not_the_user():
    assert repr(export("jester_like.csv", missing=99)) == "536 ratings from -9.8 to 9.8, 20 users, 30 items"


def test_a_doubtful_zero_is_noted():
    (finding,) = export("goodreads_zero_few.csv").findings
    assert export("goodreads_zero_few.csv", **followed(finding)).feedback.scale.ends == (3, 5)


@pytest.mark.parametrize(
    ("name", "items", "item", "title"),
    [
        ("goodbooks_ratings.csv", "goodbooks_books.csv", "1", "The Amber Book"),
        ("amazon2023_reviews.jsonl", "amazon2023_meta.jsonl", "B0P0000002", "Birch lamp"),
        ("shopify.csv", "shopify_products.csv", "MUG-2", "Amber mug"),
        ("woocommerce.csv", None, "MUG-12", "Lark mug"),
    ],
)
def test_items_get_their_titles(name, items, item, title):
    catalog = export(name, items=items and EXPORTS / items).catalog
    assert dict(catalog["item", "title"].rows())[item] == title and not catalog["title"].has_nulls()


def test_a_flag_names_the_items_files_ids():
    ratings = export("goodbooks_ratings.csv", items=EXPORTS / "goodbooks_books.csv", columns="id=book_id")
    assert ratings.catalog.filter(item="3")["title"].item() == "The Birch Book"


def test_an_items_file_is_no_log():
    with pytest.raises(CorateError, match="looks like an items file"):
        export("amazon2023_meta.jsonl")


def test_a_reviews_title_is_not_the_items(read):
    assert export("amazon2023_reviews.jsonl").catalog is None
    assert read("user,item,title\n" + "".join(f"{n},{n % 5},Says {n}\n" for n in range(30))).catalog is None


def test_broken_cells_lose_no_item(read, write):
    text = "id,title,price,tags\n1,The Up,2,\"['a', 'b c']\"\n2,Heat, The,3,[]\n3,\"Open quote,4,\n"
    text += "4\n,Lost,1,\n5,Big Fish,x,\n"
    assert read("a,1\n", items=write(text, "items.csv")).catalog.rows() == [
        ("1", "The Up", "2", "a|b c"),
        ("2", "Heat, The", "3", None),
        ("3", "Open quote", "4", None),
        ("4", None, None, None),
        ("5", "Big Fish", "x", None),
    ]


@pytest.mark.parametrize(
    ("given", "columns"), [(None, ["title", "vector"]), ("features=Vector", ["vector"]), ("features=none", None)]
)
def test_features_choose_what_models_see(read, given, columns):
    items = pl.DataFrame({"item": ["x"], "title": ["Tea"], "vector": [[0.1, 0.2]]})
    attributes = read("a,x\n", items=items, columns=given).feedback.attributes
    assert (
        attributes is None if columns is None else (attributes.columns, attributes["vector"][0]) == (columns, "0.1|0.2")
    )


def test_a_rating_key_that_comes_late(write):
    rows = [{"user": n, "item": 1} | ({"rating": n % 5 + 1} if n >= 1500 else {}) for n in range(4000)]
    assert repr(corate.read(write("\n".join(map(json.dumps, rows)), "r.jsonl"))).startswith("2,500 ratings")


def test_a_user_column_that_fills_late_still_wins(read):
    text = "order_id,customer_id,sku\n" + "".join(f"{n},{n % 7 + 1 if n > 1200 else ''},x\n" for n in range(1500))
    assert read(text).users.values.to_list() == list(range(1, 8))


def test_a_text_encoding_is_told_from_distinct_values(rows):
    text = "user,item\n" + "".join(f"{user},{n}\n" for user in ("张三", "李四", "王五") for n in range(30))
    assert rows(text.encode("gbk"))[0] == ("张三", 0)


def test_folders_of_files(write, tmp_path):
    for user in ("007", "7"):
        (folder := tmp_path / "parts" / f"user={user}").mkdir(parents=True)
        pl.DataFrame({"item": [1]}).write_parquet(folder / "0.parquet")
    assert corate.read(tmp_path / "parts").users.values.to_list() == ["007", "7"]
    write("user,item,rating\na,x,5\n", "days/1.csv")
    write("user,item,rating\nb,x,4\nb,y,\n", "days/2.csv")
    ratings = corate.read(tmp_path / "days")
    assert len(ratings) == 2 and re.search(r"line 3 of .*2\.csv", ratings.findings[0])


def test_a_zone_that_is_only_an_offset(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    times = arrow.array([1700000000], arrow.timestamp("s", tz="+05:30"))
    table = arrow.table({"user": [1], "item": [2], "time": times, "other": times})
    parquet.write_table(table, tmp_path / "r.parquet")
    for source in (table, tmp_path / "r.parquet"):
        assert corate.read(source).to_frame().rows() == [(1, 2, 1700000000)]


def test_decimals_of_any_length():
    rows = [(Decimal(7), "x", Decimal("4." + "3" * 60)), (Decimal(7), "y", Decimal("NaN"))]
    assert corate.read(rows).to_frame().rows() == [(7, "x", pytest.approx(13 / 3))]


def test_a_handle_is_written_unchanged(tmp_path):
    ids = ["@ann", "-Nx3_q", "@SUM(1)", "-1+1", "'@ann"]
    output.write([pl.DataFrame({"user": ids, "item": 1})], tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")["user"].to_list()
    assert written == ["@ann", "-Nx3_q", "'@SUM(1)", "'-1+1", "''@ann"]
    assert corate.read(tmp_path / "out.csv").users.values.to_list() == sorted(ids)
