"""Answers that were typed into a quote are part of the reply, and a quote that is unchanged is not."""

import pytest

from gmaild.mail import detail, parse
from tests.support import mail, shared

SAID = "On Mon, 28 Dec 2026 at 09:00, Support <support@acme.com> wrote:"
ASKED = (
    "Hello Pat,\n\nHow many crates do you need? Should we call you, yes or no?\nSee https://acme.com/crates\n\nSupport"
)
OLDER = "\n>\n> On Sun, 27 Dec 2026 at 08:00, Pat <pat@example.org> wrote:\n>> I would like to order."
WARNING = "CAUTION: This message came from outside the organisation."
DISCLAIMER = "This mail is confidential and meant only for its addressee. " * 5
OUTLOOK = "From: Support <support@acme.com>\nSent: Monday, 28 December 2026 09:00\nTo: Pat\nSubject: Order\n\n"


def quoted(text):
    return f"Thanks.\n\n{SAID}\n" + "\n".join(f"> {line}" for line in text.split("\n")) + OLDER


REPLIES = {  # each with what must be in its reply_text, or None if that is only "Thanks."
    quoted(ASKED): None,
    quoted(ASKED.replace(" Should we", "\nShould we")): None,
    quoted(f"{WARNING}\n\n{ASKED}\n\n{DISCLAIMER}"): None,
    quoted(ASKED.replace("Support", "[image: logo]\n*Support* <mailto:support@acme.com>")): None,
    f"Thanks.\n\n{OUTLOOK}{ASKED}": None,
    quoted(ASKED.replace("need?", "need? Forty")): "Forty",
    quoted(ASKED.replace("or no?", "or no? yes")): "no? yes",
    quoted(ASKED.replace("\nSee", "\nPlease do, after noon.\nSee")): "after noon",
    f"Thanks.\n\n{OUTLOOK}{ASKED.replace('need?', 'need? Forty')}": "Forty",
}


async def test_a_quote_that_differs_from_the_stored_mail_is_kept(world):
    box = world.add(labels=["INBOX", "SENT"])
    receiver = world.add_receiver(events=None, query="in:inbox", include=["reply_text"])
    await world.start()
    thread = box.deliver(mail("Order", ASKED, "support@acme.com", Message_ID="<1@acme.com>"), ["SENT"])
    await world.advance(5)
    sent = [box.deliver(mail("Re: Order", text, In_Reply_To="<1@acme.com>"), thread_id=thread) for text in REPLIES]
    await world.advance(5)
    for message_id, event, answer in zip(sent, receiver.events, REPLIES.values(), strict=True):
        text = event["data"]["message"]["reply_text"]
        assert (answer in text and "I would like" not in text) if answer else text == "Thanks."
        assert (await world.message(box, message_id))["reply_text"] == text


@pytest.mark.parametrize(("name", "answer"), [("gmail", "Forty crates"), ("apple", "Next Tuesday"), ("plain", "FORTY")])
def test_a_note_or_a_colour_shows_answers_where_the_quoted_mail_is_not_stored(name, answer):
    assert answer in detail.reply_text(parse.parse(shared(f"reader-mail/answers-{name}.eml").read_bytes()))


def test_a_note_about_answers_keeps_no_quote_that_they_stand_between():
    text = f"Answers inline below.\n\n{SAID}\n> How many?\n\nForty.\n\n> When?\n\nTuesday."
    assert detail.reply_text(parse.parse(mail("Re: Order", text))) == "Answers inline below.\n\nForty.\n\nTuesday."
