"""Exports that invite a wrong reading, and the way forward from each."""

import numpy as np
import polars as pl
import pytest

import corate
from corate import CorateError


def rated(values):
    return "user,item,rating\n" + "".join(f"{n // 10},{n % 10},{value}\n" for n, value in enumerate(values))


def test_an_order_number_is_not_the_item(rows):
    body = "\n#1,a@x.com,2,Tea,9.99,S1\n#1,a@x.com,1,Jam,9.99,S2\n"
    header = "Name,Email,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku"
    assert rows(header + body) == [("a@x.com", "S1", 2), ("a@x.com", "S2", 1)]
    with pytest.raises(CorateError, match="--columns item=Ware"):
        rows("Name,Email,quantity,Ware,price,Ref" + body)


def test_a_value_column_of_unknown_name_is_noted(read):
    text = "customer,product,{}\na,x,2\nb,x,1\n"
    assert "--columns rating=none" in read(text.format("shelf")).findings[0]
    assert not read(text.format("shelf"), kind="ratings").findings
    assert not read(text.format("value")).findings and not read(text.format("preference")).findings


@pytest.mark.parametrize("serial", ["Bestellnr", "Belegnummer", "Ticket number"])
def test_a_serial_number_is_not_the_rating(read, rows, serial):
    text = f"{serial};Kunde;Artikel;Menge\n125;1;25;2\n127;1;27;3\n"
    assert (rows(text), read(text).feedback.scale.kind) == ([(1, 25, 2), (1, 27, 3)], "counts")
    assert rows(f"Kunde;Artikel;{serial}\n1;25;125\n") == [(1, 25)]


@pytest.mark.parametrize("strays", [[9], [8], [7], [-1], [8, 9], [-1, 9]])
@pytest.mark.parametrize("scale", [[1, 2, 3, 4, 5], [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5]])
def test_a_lone_value_beyond_a_gap_is_a_stray(read, scale, strays):
    ratings = read(rated(strays + scale * 96))
    assert (ratings.feedback.rated.size, *ratings.feedback.scale.ends) == (96 * len(scale), 1, 5)
    assert "line 2)" in ratings.findings[0]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3, 4, 5] * 96 + [0.5],
        [1, 2, 3, 4, 5] * 96 + [0],
        [*range(1, 11)] * 48 + [0],
        [*range(4, 11)] * 48 + [0],
        [*range(1, 9)] * 48 + [10],
        [0.5, 1, 1.5, 2, 2.5, 3] * 48 + [5],
        [1, 2, 3, 4, 5] * 5 + [9],
        [*np.linspace(1, 5, 400), 7],
    ],
)
def test_a_rare_end_of_the_scale_is_a_rating(read, values):
    ratings = read(rated(values))
    assert (len(ratings), ratings.findings) == (len(values), ())


@pytest.mark.parametrize(
    "text",
    [
        "movieId,title,genres\n1,Up,Comedy\n2,Heat,Crime\n",
        "id,title,genres\n1,Up,Comedy\n2,Heat,Crime\n",
        "product_id,maker,brand\n" + "".join(f"{n},m{n % 3},b\n" for n in range(60)),
        "anime_id,name,rating\n" + "".join(f"{n},Show {n},7\n" for n in range(60)),
    ],
)
def test_an_items_file_is_not_ratings(read, text):
    with pytest.raises(CorateError, match="looks like an items file"):
        read(text)


def test_ratings_that_start_with_the_item_are_not_an_items_file(rows):
    assert rows("movie,name,rating\nUp,ann,5\nHeat,bob,4\n") == [("ann", "Up", 5), ("bob", "Heat", 4)]


def test_a_model_is_not_ratings(read, tmp_path):
    corate.fit(read("a,x\nb,x\nb,y\n"), "popular").save(tmp_path / "model")
    with pytest.raises(CorateError, match=r"saved model.*corate\.load"):
        corate.fit(tmp_path / "model")


def test_an_array_of_rows_points_to_the_long_layout():
    array = np.array([[user, item, 3 + item % 3] for user in range(30) for item in range(8)])
    assert 'layout="long"' in corate.read(array).findings[0]
    assert len(corate.read(array, layout="long")) == 240
    assert not corate.read(np.random.default_rng(0).integers(0, 6, (12, 3))).findings


def test_blank_ids_can_be_dropped(read, small_blocks):
    text = "user,item,rating\n1,x,5\n" + ",y,4\n" * 40 + "2,y,3\nTotal, ,600\n"
    with pytest.raises(CorateError, match=r"line 3: the user id is empty.*--blank-ids drop"):
        read(text)
    ratings = read(text, blank_ids="drop")
    assert ratings.to_frame().rows() == [(1, "x", 5), (2, "y", 3)]
    assert ratings.findings == ("Skipped 41 blank-id rows (first at line 3).",)
    frame = pl.DataFrame({"user": [1.0, float("nan"), None, 2.0], "item": ["x", "x", "x", " "]})
    assert corate.read(frame, blank_ids="drop").to_frame().rows() == [(1, "x")]


def test_ticks_in_a_sheet_are_events(rows):
    text = "Customer,Apples,Pears,Milk\na,,x,no\nb,✓,0,X\nc,-,2,\n"
    for options in ({}, {"layout": "wide"}):
        with pytest.raises(CorateError, match=r"--layout wide.*--kind events"):
            rows(text, **options)
    assert rows(text, layout="wide", kind="events") == [("a", "Pears"), ("b", "Apples"), ("b", "Milk"), ("c", "Pears")]


@pytest.mark.parametrize("given", ["title=type", "title=3"])
def test_the_title_column_can_be_chosen(read, write, given):
    items = write("sku,maker,type\nx,Acme,Tea\ny,Bolt,Tea\n", "items.csv")
    catalog = read("a,x\na,y\n", items=items, columns=given).catalog
    assert catalog.row(0, named=True) == {"item": "x", "title": "Tea", "maker": "Acme", "type": "Tea"}
    with pytest.raises(CorateError, match="Did you mean 'type'"):
        read("a,x\n", items=items, columns="title=typ")
    with pytest.raises(CorateError, match="--items"):
        read("a,x\n", columns=given)


@pytest.mark.parametrize(("given", "meant"), [("sep", "separator"), ("colums", "columns")])
def test_an_unknown_keyword_offers_the_nearest(read, given, meant):
    with pytest.raises(CorateError, match=f"Did you mean '{meant}'"):
        read("a,x\n", **{given: ","})


@pytest.mark.parametrize("line", ["2024-01-31,{},{},4", "{},2024-01-31,{},4"])
def test_a_date_is_not_an_id(rows, line):
    assert rows(line.format(1, 7) + "\n" + line.format(2, 8)) == [(1, 7, 4, 1706659200), (2, 8, 4, 1706659200)]


@pytest.mark.parametrize(
    ("line", "flag"),
    [("{user},{rating},{item}", "user=1,item=3,rating=2"), ("{n},{user},{item},{rating}", "user=2,item=3,rating=4")],
)
def test_ratings_in_an_unusual_place_and_no_header(rows, line, flag):
    meant = [(n // 20, 100 + n, n % 5 + 1) for n in range(60)]
    text = "\n".join(line.format(n=n, user=user, item=item, rating=r) for n, (user, item, r) in enumerate(meant))
    with pytest.raises(CorateError, match=f"--columns {flag} or"):
        rows(text)
    assert rows(text, columns=flag) == meant


def test_a_header_of_column_numbers_is_noted(read):
    assert "--header yes" in read("0,1,2\n7,31,5\n7,32,4\n").findings[0]
    assert not read("0,1,2\n0,31,5\n7,32,4\n").findings


@pytest.mark.parametrize(
    ("odd", "why"),
    [
        ("NULL", "though the others are numbers"),
        ("Total", "though the others are numbers"),
        ("7.0", "apart from the same number without .0"),
        ("9.78E+12", "a number that a spreadsheet has rounded"),
    ],
)
def test_an_id_that_an_export_may_have_spoiled_is_noted(read, odd, why):
    ratings = read("user,item\n" + "".join(f"{n},x\n" for n in range(20)) + f"{odd},x\n{odd},y\n")
    assert ratings.findings == (f"Kept '{odd}' as the user id, {why} (2 rows, first at line 22).",)
    assert len(ratings.users) == 21


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user,item,rating\na,x,5/5\nb,x,3/5\n", "alone: 5, without '/5'"),
        ("user,item,rating\na,x,4.5 out of 5 stars\n", "alone: 4.5, without 'out of 5 stars'"),
        ("user,item,rating\na,x,3\nb,x,4 stars\n", "alone: 4, without 'stars'"),
        ('"user" "item" "rating"\n"1" "a" "x" 5\n"2" "a" "y" 3\n', "row.names=FALSE"),
        ("milk,bread,eggs\nbread,jam\nmilk,tea,jam,eggs\ntea\nmilk,bread\n", "1 to 4 fields, as with one basket"),
        ("milk,bread,eggs\nbread,jam\nmilk,tea,jam\ntea,milk\n", "one basket a line"),
        ("milk,bread,eggs\njam\nmilk,tea\ntea\n", "one basket a line"),
    ],
)
def test_an_error_names_the_real_cause(read, text, cause):
    with pytest.raises(CorateError, match=cause) as caught:
        read(text)
    assert "--missing" not in str(caught.value) and "Quote" not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["user,item,rating\na,x,3,5\na,y,4,5\n", "a,Up,5\na,I, Robot,4\nb,Up,3\nb,Me, Myself, Irene,2\n"]
)
def test_a_separator_inside_a_field_is_not_taken_for_row_names_or_baskets(read, text):
    with pytest.raises(CorateError, match="Quote any field"):
        read(text)


def test_the_advised_rewrites_are_read(rows):
    assert rows('row "user" "item" "rating"\n"1" "a" "x" 5\n"2" "a" "y" 3\n') == [("a", "x", 5), ("a", "y", 3)]
    assert rows("basket,item\n1,milk\n1,tea\n2,milk\n") == [(1, "milk"), (1, "tea"), (2, "milk")]


def test_ticks_in_rows_cut_short_are_not_baskets(read):
    with pytest.raises(CorateError, match="--kind events"):
        read("Customer,Apples,Pears,Milk\na,,x\nb,x\nc,,,x\nd,x,x\n")


def test_quantities_that_are_all_one_need_no_note(read):
    text = "user,item,quantity\na,x,1\nb,x,1\n"
    assert (read(text).findings, repr(read(text))) == ((), "2 counts of 1, 2 users, 1 item")
    assert read(text + "a,x,1\n").to_frame().rows() == [("a", "x", 2), ("b", "x", 1)]
