"""A query is refused with the place of its fault, or it runs."""

import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmaild.mail.query import QueryError, parse
from gmaild.store import schema
from gmaild.store.mail import search

PIECES = ["from:", "label:", "larger:", "after:", "is:", "in:anywhere", "OR", "AND", "NEAR", " ", " ", "a", "1", "請"]


@pytest.mark.parametrize(
    ("text", "position", "said"),
    [
        ('a "b', 2, "never closed"),
        ("a (b", 2, "never closed"),
        ("a b)", 3, "closes nothing"),
        ("a OR", 4, "expected a word"),
        ("is:blue", 3, "takes unread"),
        ("after:01/02/2026", 6, "year first"),
        ("larger:big", 7, "200K"),
        ("a\0", 1, "not a character"),
        ("a" * 2001, 2000, "2000 characters"),
        ("a " * 101, 200, "100 terms"),
        ("(" * 500 + "a", 11, "nest 10 deep"),
    ],
    ids=range(11),
)
def test_a_fault_is_pointed_at(text, position, said):
    with pytest.raises(QueryError, match=said) as raised:
        parse(text)
    assert raised.value.position == position


@pytest.fixture(scope="module")
def sql():
    connection = sqlite3.connect(":memory:", isolation_level=None)
    schema.migrate(connection, 0)
    search.add_functions(connection)
    yield connection
    connection.close()


@given(st.lists(st.sampled_from([*PIECES, *"(){}\"-*^':+"]), max_size=12).map("".join))
def test_whatever_parses_is_valid_sql(sql, text):
    try:
        query = parse(text)
    except QueryError as error:
        assert 0 <= error.position <= len(text)
    else:
        assert search.find(sql, query, None, 0, 1).messages == []
