"""All that a person can see of a mail is among its words, or its summary says what was left out."""

import pytest

from gmaild.mail import index, parse
from tests.support import mail
from tests.support.unusual_mail import BEYOND_LIMITS, ORDINARY


def read(raw):
    parsed = parse.parse(raw)
    return " ".join(index.columns(parsed, "support@acme.com")), parsed


@pytest.mark.parametrize("case", ORDINARY)
def test_the_telling_word_of_an_ordinary_mail_is_read(case):
    words, parsed = read(ORDINARY[case])
    assert "salaries" in words
    assert parsed.summary.unparsed is None


@pytest.mark.parametrize("case", BEYOND_LIMITS)
def test_what_is_left_out_is_named(case):
    raw, unparsed = BEYOND_LIMITS[case]
    assert read(raw)[1].summary.unparsed == unparsed


def test_the_text_after_a_picture_is_kept_and_so_is_the_html_as_sent():
    _, parsed = read(ORDINARY["after a picture"])
    assert parsed.text == "Hi\nThe salaries follow."
    assert "A" * 76 in parsed.html


def test_a_link_splits_no_phrase_and_equal_versions_are_indexed_once():
    words, _ = read(mail(text="Project Falcon", html='<a href="https://x.example/plan">Project</a> Falcon'))
    assert words.count("project falcon") == 1
    assert "x.example/plan" in words
