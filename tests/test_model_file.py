import functools
import inspect
import json
import os
import pickle
import subprocess
import sys
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
import samples
from safetensors import safe_open
from typer.testing import CliRunner

import corate
from corate import CorateError
from corate.cli.app import app
from corate.models import baseline
from corate.models.base import Fitted
from corate.models.popular import PopularState
from corate.models.spec import NAMES, model_class
from corate.recommender import pipeline_of
from corate.storage import container


@pytest.fixture
def saved(tmp_path):
    titles = pl.DataFrame({"item": list("xyzw"), "title": ["Ex", "Why", "Zed", "Ẅ"]})
    corate.fit(corate.read(samples.frame(samples.B), items=titles), "knn").save(tmp_path / "b.corate")
    return tmp_path / "b.corate"


def test_a_new_process_needs_only_the_model_file(saved):
    code = "import corate, sys; print(corate.load(sys.argv[1]).recommend(user='a').write_json().encode().hex())"
    printed = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, check=True, text=True).stdout
    rows = json.loads(bytes.fromhex(printed))
    assert {row["title"] for row in rows} == {"Zed", "Ẅ"}
    assert rows == json.loads(corate.load(saved).recommend(user="a").write_json())


def test_it_is_a_plain_safetensors_file(saved):
    with safe_open(saved, "np") as file:
        assert json.loads(file.metadata()["corate"])["format"] == container.FORMAT
        assert sorted(file.get_tensor("data/histories/values")) == sorted(samples.frame(samples.B)["rating"])


def test_any_cut_or_changed_byte_is_noticed(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    damaged = [whole[:size] for size in [0, 4, 20, *rng.integers(len(whole), size=30), len(whole) - 1]] + [whole + b"x"]
    for place in [*range(40), *rng.integers(len(whole), size=400)]:
        damaged.append(whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :])
    for number, content in enumerate(damaged):
        (path := saved.with_name(f"{number}.corate")).write_bytes(content)
        with pytest.raises(CorateError, match=r"damaged|newer"):
            corate.load(path)


def test_a_newer_format_asks_for_an_upgrade(saved, monkeypatch):
    model = corate.load(saved)
    with monkeypatch.context() as newer:
        newer.setattr(container, "FORMAT", container.FORMAT + 1)
        model.save(saved)
    with pytest.raises(CorateError, match="newer corate"):
        corate.load(saved)


def test_indices_out_of_range_never_reach_a_kernel(saved):
    _, description, arrays = container.read(saved)
    arrays["data/histories/indices"][0] = 10**6
    container.write(saved, description, arrays)
    with pytest.raises(CorateError, match="damaged"):
        corate.load(saved)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_failed_save_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    code = (
        "import corate, resource, sys; model = corate.load(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); model.save(sys.argv[1])"
    )
    failed = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, text=True)
    assert "CorateError: Cannot write" in failed.stderr
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CorateError, match=r"nothing\.corate"):
        corate.load(tmp_path / "nothing.corate")


def rewritten(path, change):
    _, description, arrays = container.read(path)
    change(description["models"], arrays)
    container.write(path, description, arrays)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda models, _: models["fitted"]["state"].pop("neighbours"), "lacks neighbours"),
        (lambda models, _: models["fitted"]["state"].update(neighbours=None), "neighbours does not fit"),
        (lambda models, _: models["fitted"]["settings"].pop("k"), "lacks k"),
        (lambda models, _: models["baseline"]["state"].pop("user_damping"), "lacks user_damping"),
        (lambda models, _: models["baseline"]["state"].update(user_damping="15"), "cannot be '15'"),
        (lambda models, _: models.pop("popular"), "lacks popular"),
        (lambda _, arrays: arrays.update({"models/popular/order": np.int32([0, 1, 2, 4])}), "order does not fit"),
        (lambda _, arrays: arrays.update({"models/popular/likes": np.zeros(4)}), "not an array of float32"),
        (lambda models, _: models["popular"]["state"].update(version=2), "newer corate"),
        (lambda models, _: models["popular"]["state"].update(more=1), "newer corate"),
        (lambda models, _: models["fitted"].update(name="other"), "newer corate"),
    ],
)
def test_a_state_that_does_not_match_its_type_is_refused(saved, change, message):
    with pytest.raises(CorateError, match=message):
        corate.load(rewritten(saved, change))


def test_an_older_state_is_upgraded(saved, monkeypatch):
    expected = corate.load(saved).recommend(user="nobody")
    rewritten(saved, lambda models, _: (state := models["popular"]["state"]).update(counts=state.pop("likes")))
    monkeypatch.setattr(PopularState, "version", 2)
    monkeypatch.setattr(PopularState, "upgraded", lambda version, old: {"likes": old["counts"], "order": old["order"]})
    assert corate.load(saved).recommend(user="nobody").equals(expected)


def test_a_file_scores_with_its_own_constants(saved):
    assert baseline.USER_DAMPING == 15
    rewritten(saved, lambda models, _: models["baseline"]["state"].update(user_damping=10**9))
    fallback = pipeline_of(corate.load(saved)).models.baseline
    np.testing.assert_allclose(fallback.user_bias(fallback.data.by_user), 0, atol=1e-7)


def every_fitted_class(base=Fitted):
    for kind in base.__subclasses__():
        yield kind
        yield from every_fitted_class(kind)


@pytest.mark.parametrize("spec", [*NAMES, "knn:axis=user", "knn:similarity=pearson-baseline"])
def test_a_loaded_or_unpickled_model_answers_alike_and_learns_nothing(spec, tmp_path, monkeypatch):
    def answers(rec):
        found = [rec.recommend(user=1, why=True), rec.similar(2), rec.explain(1, 3), rec.prediction(1, 3)]
        return [frame.to_dicts() for frame in found]

    rec = corate.fit(samples.long(samples.matrix(30, 16, 0.4)), spec, lazy=True)
    rec.save(tmp_path / "m.corate")
    expected = answers(rec)
    pickles = [pickle.dumps(rec)]  # once it has worked out all that questions leave behind
    for kind in every_fitted_class():
        monkeypatch.setattr(kind, "learn", unlearnable(kind.learn))
    loaded = corate.load(tmp_path / "m.corate")
    assert answers(loaded) == expected
    for content in [*pickles, pickle.dumps(loaded)]:
        assert answers(pickle.loads(content)) == expected


def unlearnable(learn):
    return functools.wraps(learn)(lambda self: pytest.fail(f"{type(self).__name__} learned"))


def test_the_events_are_kept_whole(tmp_path):
    rows = [("a", "x", "view", "1", 10), ("a", "x", "purchase", "2", 20), ("a", "x", "purchase", "3", 30)]
    rows += [("b", "y", "purchase", "4", 15), ("b", "x", "purchase", "4", 15), (None, "y", "purchase", "5", 40)]
    ratings = corate.read(pl.DataFrame(rows, ["user", "item", "event", "basket", "time"], orient="row"))
    corate.fit(ratings, "popular").save(tmp_path / "m.corate")
    loaded = corate.load(tmp_path / "m.corate").ratings
    assert loaded.to_events().equals(ratings.to_events()) and len(loaded.to_events()) == 6
    assert (loaded.users.guests, loaded.feedback.shape, loaded.feedback.merged) == (1, ratings.feedback.shape, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize(
    ("source", "old", "expected"),
    [
        (0o600, None, 0o600),
        (0o640, None, 0o640),
        (0o644, None, 0o644),
        (0o600, 0o644, 0o600),
        (0o600, 0o640, 0o640),
        (0o644, 0o600, 0o600),
    ],
)
def test_a_model_file_is_as_private_as_its_ratings(tmp_path, usual_umask, source, old, expected):
    samples.frame(samples.B).write_csv(ratings := tmp_path / "r.csv")
    ratings.chmod(source)
    paths = by_python, by_command = tmp_path / "p.corate", tmp_path / "c.corate"
    for path in paths if old else ():
        path.touch(old)
    corate.fit(ratings, "popular").save(by_python)
    CliRunner().invoke(app, ["fit", str(ratings), "-o", str(by_command), "--model", "popular"])
    corate.load(by_command).save(copy := tmp_path / "copy.corate")
    assert [path.stat().st_mode & 0o777 for path in (*paths, copy)] == [expected] * 3


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_histories_from_no_file_are_saved_for_their_owner_alone(usual_umask, saved):
    assert saved.stat().st_mode & 0o777 == 0o600


def test_on_windows_a_loaded_model_does_not_hold_its_file(saved, monkeypatch):
    expected = corate.load(saved).recommend(user="a")
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        model = corate.load(saved)
    saved.write_bytes(bytes(saved.stat().st_size))
    assert model.recommend(user="a").equals(expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_class_shows_its_keywords_and_says_how_to_fit_a_table(name):
    kind = model_class(name)
    assert list(inspect.signature(kind).parameters) == [each.name for each in fields(kind)]
    with pytest.raises(CorateError, match=rf"corate.fit\(ratings, corate.{kind.__name__}"):
        kind().fit(samples.frame(samples.B))
