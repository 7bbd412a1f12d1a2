"""Results on two executor processes against those of one machine."""

import logging
import os
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import psutil
import pytest
import samples
import test_context
from polars.testing import assert_frame_equal
from test_variants import SIZED, VARIANTS

import corate
from corate.demo import shop_tables
from corate.models.neighbours.comparison import Similarity, Weighting


@pytest.fixture(scope="module")
def ratings():
    """Some 13,000 ratings in no order, with times, a user who rates everything and an item that everyone rates."""
    matrix = samples.matrix(400, 150, 0.25, seed=3)
    matrix[7], matrix[:, 11] = np.nan_to_num(matrix[7], nan=2), np.nan_to_num(matrix[:, 11], nan=4.5)
    frame = samples.long(matrix).sample(fraction=1, shuffle=True, seed=1)
    times = 1_500_000_000 + np.random.default_rng(0).integers(10**8, size=len(frame))
    return frame.with_columns(user=pl.col("user") * 3 - 50, time=times)


@pytest.fixture(scope="module")
def path(ratings, tmp_path_factory):
    path = tmp_path_factory.mktemp("ratings") / "ratings.parquet"
    ratings.write_parquet(path)
    return path


@pytest.fixture(scope="module")
def learn(spark, path):
    """Fits any model to partitions that are read once."""
    from corate.spark import fitting

    with ExitStack() as stack:
        known, shards = fitting.partitioned(path, {}, True, stack)
        yield lambda spec, predicts=True: fitting.without_histories(
            fitting.learn(known, shards, fitting.supported(spec), 0, predicts)
        )


@contextmanager
def partitions_of(spark, ratings):
    conf = spark.sparkContext._conf
    conf.set("spark.corate.partitionRatings", str(ratings))
    try:
        yield
    finally:
        conf.set("spark.corate.partitionRatings", "5000000")


def table(spark, frame, folder):
    frame.write_parquet(folder / "table.parquet")
    return spark.read.parquet(str(folder / "table.parquet"))


def assert_same_neighbours(ours, theirs):
    np.testing.assert_allclose(ours.fitted.neighbours.to_dense(), theirs.fitted.neighbours.to_dense(), atol=2e-6)


def assert_same_data(ours, theirs):
    assert_frame_equal(ours.to_frame(), theirs.to_frame())
    assert ours.feedback.shape == theirs.feedback.shape
    assert asdict(ours.feedback.scale) == pytest.approx(asdict(theirs.feedback.scale))


WEIGHTINGS = get_args(Weighting)
SPECS = [
    f"knn:similarity={name},weighting={WEIGHTINGS[at % len(WEIGHTINGS)]},keep=150"
    for at, name in enumerate(get_args(Similarity))
]


@pytest.mark.parametrize(
    "spec", [*SPECS, "knn:values=bm25,similarity=adjusted-cosine,keep=150", "knn:values=tfidf,min_overlap=9,keep=7"]
)
def test_knn_equals_one_machine(learn, ratings, spec):
    assert_same_neighbours(learn(spec, predicts=False), corate.fit(ratings, spec))


@pytest.mark.parametrize("spec", ["auto:head=100", "baseline", "popular", "ease:head=100", "als:sweeps=1,factors=8"])
def test_other_models_equal_one_machine(learn, ratings, spec):
    ours, theirs = learn(spec), corate.fit(ratings, spec)
    for user in (-50, -29, 250):
        rated = dict(ratings.filter(user=user).select("item", "rating").rows())
        lists = (each.recommend(rated=rated, n=150, include_seen=True).sort("item") for each in (ours, theirs))
        assert_frame_equal(*(each.select("score", "predicted") for each in lists), abs_tol=2e-3, rel_tol=0)


def test_many_partitions_and_blocks_break_ties_by_id_and_save_an_ordinary_file(spark, on_spark, ratings, tmp_path):
    events = ratings.select(user=pl.format("u{}", "user"), item=pl.col("item").cast(pl.String))
    spec = "knn:similarity=jaccard,weighting=none,keep=5"
    with partitions_of(spark, len(events) // 7):
        on_spark.fit(table(spark, events, tmp_path), spec).save(tmp_path / "model.corate")
    ours, theirs = corate.load(tmp_path / "model.corate"), corate.fit(events, spec)
    assert_same_data(ours.ratings, theirs.ratings)
    assert_same_neighbours(ours, theirs)
    assert_frame_equal(ours.recommend_all(), theirs.recommend_all())
    assert_frame_equal(ours.similar(user="u1"), theirs.similar(user="u1"))


@pytest.mark.parametrize("nested", [samples.B, {"a": {"x": 4}}])
def test_data_with_fewer_users_and_items_than_tasks(spark, on_spark, tmp_path, nested):
    samples.frame(nested).write_parquet(tmp_path / "few.parquet")
    with partitions_of(spark, 1):
        found = on_spark.recommend_all(tmp_path / "few.parquet", "knn", include_seen=True).toArrow()
    assert_frame_equal(pl.DataFrame(found), corate.fit(samples.frame(nested), "knn").recommend_all(include_seen=True))


def test_a_folder_that_spark_wrote_is_read_with_its_partition_column(spark, on_spark, ratings, path, tmp_path):
    spark.read.parquet(str(path)).write.partitionBy("rating").parquet(str(tmp_path / "export"))
    ours = on_spark.fit(tmp_path / "export", "popular").ratings
    assert_same_data(ours, corate.read(ratings))


def test_a_csv_file_is_read_as_on_one_machine(spark, on_spark, tmp_path, caplog):
    rows = [f"{user};{item};{1 + (user * item) % 5},5;13/01/2024" for user in range(30) for item in range(10)]
    rows += [f"{user};seen;0;14/01/2024" for user in range(200)]
    rows += [
        '007; "a;b" ;4;01/02/2024',
        "1;1;2;20/01/2024",  # the later rating wins, wherever it stands
        "1;1;5;19/01/2024",
        "2;2;0;25/01/2024",  # seeing an item again does not undo its rating
        "",
        "lost;unrated;NA;13/01/2024",
        "stray;strayed;99;13/01/2024",
        "3;undated;3;",
    ]
    path = tmp_path / "ratings.csv"
    path.write_text("Customer;Product;Stars;Date\n" + "\n".join(rows) + "\n")
    spark.conf.set("spark.sql.files.maxPartitionBytes", 4000)  # so the first chunks see only integer ids
    try:
        with caplog.at_level(logging.WARNING, "corate"):
            ours = on_spark.fit(path, "auto:head=20", like=4).ratings
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert_same_data(ours, corate.read(path, like=4))
    assert ours.to_frame().filter(user="1", item="1")["rating"].item() == 2
    assert sorted(finding.partition(" row")[0] for finding in ours.findings) == [
        "0 is taken as seen but not rated in 201",
        "Left out 1",
        "Left out 1",
        "Merged 3 repeated",
        "Took 1",
    ]
    assert set(ours.findings) <= set(caplog.messages)


def test_counts_add_up_and_ids_may_have_any_type(spark, on_spark, tmp_path):
    days = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 1, 3), eager=True)
    frame = pl.DataFrame(
        {
            "plays": [3.0, 40, 5, -5, 1.25, 2],
            "item.id": days.gather([0, 0, 1, 1, 2, 0]),
            "user id": [b"\x01", b"\x01", b"\x02", b"\x02", b"\xff", b"\xff"],
        }
    )
    ours = on_spark.fit(table(spark, frame, tmp_path), "popular", columns="user=user id,item=item.id").ratings
    assert ours.to_frame().rows() == [
        ("01", "2024-01-01", 43),
        ("02", "2024-01-02", -1),
        ("ff", "2024-01-01", 2),
        ("ff", "2024-01-03", 1.25),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rating\n1,2,3\n1,3,good\n", "line 3: the rating 'good' is not a number"),
        ("user,item,rating,date\n1,2,3,01/02/2024\n", "Give --dates"),
        ("Exported today\nuser,item,rating\n1,2,3\n", "not part of its table"),
        ("user,item,rating\n", "no rows"),
        ('{"user": 1, "item": 2}\n', "as lines of CSV"),
        (None, "Cannot read"),
    ],
)
def test_bad_input_gets_a_short_error(spark, on_spark, tmp_path, text, message):
    if text is not None:
        (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(corate.CorateError, match=message) as caught:
        on_spark.fit(tmp_path / "bad.csv", "popular")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["", "file://"])  # Python reads and writes a plain path, and Java a URL
def test_lists_equal_one_machine(spark, on_spark, ratings, path, tmp_path, scheme):
    titles = pl.DataFrame({"item": range(150), "title": [f"Film {item}" for item in range(150)]})
    options = {"n": 4, "why": True, "exclude": ["Film 3"]}
    theirs = corate.fit(corate.read(ratings, items=titles), "knn")
    on_spark.write_all(f"{scheme}{path}", "knn", to=f"{scheme}{tmp_path}/lists", items=titles, **options)
    with pytest.raises(corate.CorateError, match="exists"):
        on_spark.write_all(theirs, to=f"{scheme}{tmp_path}/lists")
    files = sorted((tmp_path / "lists").glob("*.parquet"))
    assert len(files) == 2
    assert_frame_equal(pl.read_parquet(files), theirs.recommend_all(**options))
    assert_frame_equal(
        pl.DataFrame(on_spark.recommend_all(theirs, **options).toArrow()), theirs.recommend_all(**options)
    )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A third of the demo's shop: times, kinds, baskets and attributes, with the last customers as guests."""
    events, products = shop_tables()
    user, basket = events.columns[0], next(name for name in events.columns if "basket" in name or "order" in name)
    events = events.filter((pl.col(user) <= 95) | ((pl.col(user) <= 100) & pl.col(basket).is_not_null()))
    path = tmp_path_factory.mktemp("shop") / "events.parquet"
    events.with_columns(pl.when(pl.col(user) <= 95).then(user)).write_parquet(path)
    return path, products


def test_events_kinds_baskets_and_guests_are_read_as_on_one_machine(spark, on_spark, shop):
    path, products = shop
    options = {"items": products, "events": "cart=ignore", "columns": "features=title|brand"}
    ours, theirs = on_spark.fit(path, "repeat", **options).ratings, corate.read(path, **options)
    named = [each.to_events().drop_nulls("user") for each in (ours, theirs)]
    assert_frame_equal(*named)
    assert ours.users.guests == theirs.users.guests > 0 and ours.feedback.shape == theirs.feedback.shape
    assert ours.feedback.attributes.equals(theirs.feedback.attributes)


def test_an_order_export_split_between_chunks(spark, on_spark):
    path = Path(__file__).parents[1] / "data" / "exports" / "shopify.csv"
    spark.conf.set("spark.sql.files.maxPartitionBytes", 2000)
    try:
        ours = on_spark.fit(path, "popular").ratings
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert_frame_equal(ours.to_events(), corate.read(path).to_events())
    assert_frame_equal(ours.catalog, corate.read(path).catalog)


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("trending", {"where": "price<=3", "cap": "category=1"}),
        ("repeat", {"mode": "again", "why": True}),
        ("knn", {"mode": "next", "boost": "price>2:1.5", "diversity": 0.5}),
    ],
)
def test_modes_and_rules_equal_one_machine(spark, on_spark, shop, spec, options):
    path, products = shop
    ours = pl.DataFrame(on_spark.recommend_all(path, spec, 3, items=products, **options).toArrow())
    theirs = corate.fit(corate.read(path, items=products), spec).recommend_all(3, **options)
    assert ours["user"].to_list() == theirs["user"].to_list()
    assert (ours["item"] == theirs["item"]).mean() > (0.9 if "diversity" in options else 0.995)


def test_auto_with_times_and_attributes_equals_one_machine(spark, on_spark, shop, tmp_path):
    path, options = shop[0], {"items": shop[1], "blank_ids": "drop"}
    on_spark.fit(path, **options).save(tmp_path / "model.corate")
    ours, theirs = corate.load(tmp_path / "model.corate"), corate.fit(corate.read(path, **options))
    assert ours.n_items == theirs.n_items > len(theirs.ratings.items)
    for mode in ("for-you", "next"):
        scores = (
            each.recommend_all(ours.n_items, mode=mode).sort("user", "item")["user", "item", "score"]
            for each in (ours, theirs)
        )
        assert_frame_equal(*scores, rel_tol=0.02, abs_tol=1e-3)
    assert_frame_equal(
        pl.DataFrame(on_spark.recommend_all(ours, mode="next").toArrow()), ours.recommend_all(mode="next"), abs_tol=1e-5
    )


def assert_same_scores(ours, theirs):
    scores = (each.sort("user", "item")["user", "item", "score"] for each in (ours, theirs))
    assert_frame_equal(*scores, rel_tol=0.02, abs_tol=1e-3)


@pytest.fixture(scope="module")
def stores():
    """A log whose `store` tells what people choose, whose `wrapping` is about the items, and some users' facts."""
    log = test_context.shop(roaming=True).sample(fraction=1, shuffle=True, seed=0)
    kinds = np.random.default_rng(0).choice(["purchase", "impression", "noise"], len(log), p=[0.9, 0.05, 0.05])
    log = log.with_columns(
        store=pl.when(pl.col("time") % 7 > 0).then("store"),
        wrapping=pl.when(pl.col("item") % 2 == 0).then(pl.lit("paper")).otherwise(pl.lit("foil")),
        event=kinds,
    )
    users = pl.DataFrame({"user": [*range(0, 200, 2), 900]})
    home = pl.when(pl.col("user") % 4 == 0).then(pl.lit("south")).otherwise(pl.lit("north"))
    return log, {"users": users.with_columns(store=home, age=pl.col("user") % 61), "events": "noise=ignore"}


@pytest.mark.parametrize("form", ["frame", "csv"])
def test_context_and_users_are_read_as_on_one_machine(spark, on_spark, stores, tmp_path, form):
    log, options = stores
    log.write_csv(path := tmp_path / "log.csv")
    with partitions_of(spark, len(log) // 4):
        ours = on_spark.fit(path if form == "csv" else table(spark, log, tmp_path), "popular", **options).ratings
    theirs = corate.read(path, **options)
    assert ours.facts.columns == theirs.facts.columns
    assert [column.name for column in ours.facts.columns] == ["store", "age"]
    assert_frame_equal(ours.to_events(context=True), theirs.to_events(context=True))
    assert ours.read_as == theirs.read_as


def test_auto_learns_from_facts_as_on_one_machine(spark, on_spark, stores, tmp_path):
    log, options = stores
    log.write_parquet(path := tmp_path / "log.parquet")
    on_spark.fit(path, **options).save(tmp_path / "model.corate")
    ours, theirs = corate.load(tmp_path / "model.corate"), corate.fit(path, **options)
    assert test_context.from_shelf(ours.recommend(900), "south") == 10
    for store in test_context.SHELVES:
        assert test_context.from_shelf(ours.recommend(users=range(20), n=5, context={"store": store}), store) >= 85
    assert_same_scores(ours.recommend_all(40), theirs.recommend_all(40))
    for source in (None, path):
        found = pl.DataFrame(on_spark.recommend_all(ours, source).toArrow())
        assert_frame_equal(found, ours.recommend_all(), abs_tol=1e-5)


def test_a_model_without_histories_keeps_context_and_no_user(spark, on_spark, tmp_path):
    log = test_context.shop(timed=False).unique(["user", "item"], maintain_order=True)
    log.drop("store").write_parquet(path := tmp_path / "log.parquet")
    on_spark.fit(path, "knn", users=test_context.people(log), histories=False).save(tmp_path / "model.corate")
    ours = corate.load(tmp_path / "model.corate")
    assert test_context.from_shelf(ours.recommend(context={"store": "north"}), "north") == 10
    assert ours.ratings.facts.user_ids().is_empty()
    with pytest.raises(corate.CorateError, match="describes none of the log's users"):
        on_spark.fit(path, "popular", users={"stranger": {"store": "north"}})


@pytest.mark.parametrize(("spec", "columns"), [("auto", None), ("knn", ["user", "item"])])
def test_variants_are_pooled_as_on_one_machine(spark, on_spark, tmp_path, spec, columns):
    log = SIZED.select(columns).unique(maintain_order=True) if columns else SIZED
    log.write_parquet(path := tmp_path / "log.parquet")
    on_spark.fit(path, spec, items=VARIANTS).save(tmp_path / "model.corate")
    ours, theirs = corate.load(tmp_path / "model.corate"), corate.fit(path, spec, items=VARIANTS)
    assert ours.fitted.data.shape == theirs.fitted.data.shape
    wanted = theirs.recommend_all(len(VARIANTS))
    assert not wanted.select("user", pl.col("item") // 10).is_duplicated().any()
    assert_same_scores(ours.recommend_all(len(VARIANTS)), wanted)
    assert_same_scores(
        pl.DataFrame(on_spark.recommend_all(path, spec, len(VARIANTS), items=VARIANTS).toArrow()), wanted
    )


def test_new_items_go_to_the_same_users_as_on_one_machine(spark, on_spark, tmp_path):
    users = np.arange(300).repeat(6)
    items = users % 5 + 5 * np.random.default_rng(0).integers(20, size=len(users))
    pl.DataFrame({"user": users, "item": items}).unique().write_parquet(path := tmp_path / "log.parquet")
    titles = pl.DataFrame({"item": range(105), "title": [f"theme{item % 5} model {item}" for item in range(105)]})
    for model in (on_spark.fit(path, items=titles), corate.fit(path, items=titles)):
        lists = model.recommend_all(1, only=list(range(100, 105)))
        assert (lists["item"] - 100).to_list() == [user % 5 for user in range(300)]


def test_a_fitted_model_lists_for_new_histories(spark, on_spark, ratings, tmp_path):
    model = corate.fit(ratings, "factor:sweeps=2")
    # As text, the items sort in another order than the model's.
    new = {"ann": {"10": 5, "9": 1, "100": 4, "unknown": 5}, "bob": {"unknown": 3}}
    found = on_spark.recommend_all(table(spark, samples.frame(new), tmp_path), model, 3, predicted=True)
    found = pl.DataFrame(found.toArrow())
    wanted = model.recommend(rated={10: 5, 9: 1, 100: 4}, n=3)
    assert_frame_equal(found.filter(user="ann").drop("user"), wanted.drop("user"))
    assert found.filter(user="bob")["source"].to_list() == ["popular"] * 3


@pytest.mark.parametrize("own_histories", [False, True])
def test_a_fitted_model_takes_the_title_column_and_encoding(spark, on_spark, ratings, path, tmp_path, own_histories):
    text = "item,title,native\n" + "".join(f"{item},Film {item},Фильм {item}\n" for item in range(150))
    (tmp_path / "items.csv").write_text(text, encoding="koi8-r")
    model = corate.fit(ratings, "popular")
    about = {"items": tmp_path / "items.csv", "columns": "title=native", "encoding": "koi8-r"}
    found = pl.DataFrame(on_spark.recommend_all(model, None if own_histories else path, 2, **about).toArrow())
    assert found["title"].to_list() == [f"Фильм {item}" for item in model.recommend_all(2)["item"]]


def test_a_folder_of_different_tables_is_refused_and_one_of_parts_is_read(spark, on_spark, tmp_path):
    (tmp_path / "part-0.csv").write_text("user,item\n1,a\n2,b\n")
    (tmp_path / "part-1.csv").write_text("user,item\n3,a\n")
    assert on_spark.fit(tmp_path, "popular").ratings.to_frame()["item"].to_list() == ["a", "b", "a"]
    (tmp_path / "part-1.csv").unlink()
    (tmp_path / "items.csv").write_text("item,title\na,Alien\nb,Brazil\n")
    with pytest.raises(corate.CorateError, match=r"Name .*part-0.csv itself, and give the items file"):
        on_spark.fit(tmp_path, "popular")


def test_a_data_frame_is_computed_under_the_settings_of_its_session(spark, on_spark):
    # Without the setting, an executor refuses a map with a repeated key.
    rating = "map_from_arrays(array(id, id), array(1, id + 2))[id] as rating"
    spark.conf.set("spark.sql.mapKeyDedupPolicy", "LAST_WIN")
    try:
        ours = on_spark.fit(spark.range(3).selectExpr("id as user", "id as item", rating), "popular").ratings
    finally:
        spark.conf.unset("spark.sql.mapKeyDedupPolicy")
    assert ours.to_frame()["rating"].to_list() == [2, 3, 4]


def test_workers_outlive_tasks_that_ignore_their_input(spark):
    from corate.spark.tasks import per_partition

    workers = per_partition(spark.sparkContext.parallelize([], 20), lambda *_: [os.getpid()]).collect()
    assert len(set(workers)) < len(workers)


def test_workers_tell_polars_to_give_memory_back(spark):
    from corate.spark.tasks import each

    [settings] = each(spark.sparkContext.parallelize(["_RJEM_MALLOC_CONF"], 1), lambda name: os.getenv(name)).collect()
    assert "retain:false" in settings


@pytest.mark.parametrize("spec", ["knn:keep=150", "factor:sweeps=1"])
def test_a_model_without_histories_answers_for_profiles(learn, ratings, tmp_path, spec):
    learn(spec).save(tmp_path / "model.corate")
    ours, theirs = corate.load(tmp_path / "model.corate"), corate.fit(ratings, spec)
    assert len(ours.ratings) == len(ours.ratings.users) == 0
    rated = {3: 5, 11: 4, 40: 1, 41: 2.5}
    same = partial(assert_frame_equal, abs_tol=1e-3)
    same(ours.recommend(rated=rated, why=True), theirs.recommend(rated=rated, why=True))
    same(ours.explain(rated=rated, item=5), theirs.explain(rated=rated, item=5))
    same(ours.similar(3), theirs.similar(3))
    assert ours.recommend(user=1)["source"].unique().to_list() == ["popular"]


def test_ending_an_executor_in_the_middle_of_a_job_changes_nothing(
    spark, on_spark, ratings, path, tmp_path, monkeypatch
):
    from corate.models.neighbours import partitioned as knn

    flag = str(tmp_path / "ended")

    def find_or_end(*arguments):
        """The first task to compare two blocks ends its own executor, with the partitions and shuffle files there."""
        with suppress(FileExistsError), open(flag, "x") as file:
            executor = next(each for each in psutil.Process().parents() if "--executor-id" in each.cmdline())
            print(executor.pid, file=file, flush=True)
            executor.kill()
            os._exit(1)
        return knn._find(*arguments)  # only the driver's is patched

    with monkeypatch.context() as patch:
        patch.setattr(knn, "_find", find_or_end)
        ours = on_spark.fit(path, "knn")
    with suppress(psutil.NoSuchProcess):  # it stays listed until its parent has noticed
        psutil.Process(int(Path(flag).read_text())).wait()
    assert_frame_equal(ours.recommend_all(), corate.fit(ratings, "knn").recommend_all())
