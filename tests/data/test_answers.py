"""What reading decides shows in the recommendations."""

import numpy as np
import pytest

import corate


def listed(ratings, user):
    found = corate.fit(ratings).recommend(user=user)
    assert np.isfinite(found["score"].to_numpy()).all()
    return sorted(found["item"])


@pytest.mark.parametrize("zero", [None, "unrated"])
def test_an_item_given_zero_counts_as_seen(read, zero):
    assert listed(read("a,x,0\nb,x,4\nb,y,2\n", zero=zero), "a") == ["y"]


def test_an_item_with_zero_in_a_sheet_is_recommended(read):
    assert listed(read("user,x,y,z,w\na,5,3,0,0\nb,4,2,5,0\nc,1,4,2,4\nd,5,0,4,1\n"), "a") == ["w", "z"]


def test_large_counts_give_finite_scores(read):
    assert listed(read("a,x,350000\nb,x,1\nb,y,20000\nc,y,3\nc,z,40\n"), "a") == ["y", "z"]


def test_seven_and_double_o_seven_are_two_users(read):
    ratings = read("7,x,5\n007,y,4\n")
    assert [listed(ratings, user) for user in (7, "7", "007")] == [["y"], ["y"], ["x"]]
