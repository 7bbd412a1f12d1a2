"""How a kind of event that is posted, or comes with a question, is placed among the data's own."""

import pytest

from corate import CorateError
from corate.data.kinds import EventKind, given_role, place_kind, role_of


@pytest.mark.parametrize(
    ("own", "given", "expected"),
    [
        ("cart purchase view", "click basket wishlist Add_To_Bag buy", "view cart cart cart purchase"),
        ("addtocart transaction view", "cart purchase pageview", "addtocart transaction view"),
        ("buy cart fav pv", "wishlist view basket", "fav pv cart"),
        ("click purchase view", "view click tap", "view click click"),
        ("delivered paid refunded", "purchase paid return like", "delivered paid refunded delivered"),
        ("like order play", "purchase listen thumbs_up", "order play like"),
        ("purchase", "click wishlist view basket", "view cart view cart"),
        ("purchase return", "refund remove_from_cart thumbs_down", "return remove dislike"),
        ("view", "buy", "purchase"),
    ],
)
def test_a_kind_takes_the_place_of_its_family(own, given, expected):
    vocabulary = [EventKind(name, role_of(name)) for name in own.split()]
    places = [place_kind(vocabulary, name, given_role(name, vocabulary)) for name in given.split()]
    assert [vocabulary[place].name for place in places] == expected.split()


def test_no_kind_is_a_purchase_before_it_is_any_other_goal():
    assert place_kind([EventKind("like", "goal"), EventKind("order", "goal")], None, "goal") == 1


def test_a_name_that_the_user_gave_another_role_is_not_used_twice():
    vocabulary = [EventKind("view", "goal")]
    assert [place_kind(vocabulary, name, given_role(name, vocabulary)) for name in ("click", "view", "tap")] == [
        1,
        0,
        1,
    ]
    assert vocabulary[1] == ("view (interest)", "interest")


def test_an_unknown_kind_is_refused():
    with pytest.raises(CorateError, match="sneeze"):
        given_role("sneeze", [])
