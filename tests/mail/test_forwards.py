"""Forwards, and other text that looks like quoted history and is not."""

from email import message_from_bytes, policy

import pytest

from gmaild.mail import detail
from gmaild.mail.parse import parse
from tests.mail.test_interpreting import flat, labelled
from tests.support import mail

BLOCK = (
    "From: Kim <kim@vendor.example>\nSent: Monday, January 4, 2027 10:12 AM\nTo: Sam <sam@acme.com>\nSubject: "
    "OutgoingEvent"
)
GMAIL = f"---------- Forwarded message ---------\n{BLOCK}\n\nIt came broken."


def author(read):
    forwarded = read.summary.forwarded
    return forwarded and forwarded.sender and forwarded.sender.address


def test_public_forwards_keep_their_text_and_name_their_author():
    for read, right in labelled("forwards"):
        assert all(flat(kept) in flat(detail.reply_text(read)) for kept in right["keeps"])
        assert author(read) == right["from"]


def test_no_public_reply_is_taken_for_a_forward():
    assert [read.summary.subject for read, _ in labelled("replies") if read.summary.forwarded] == []


@pytest.mark.parametrize(
    ("subject", "to", "text", "is_forward"),
    [
        ("Please help", "desk@acme.com", BLOCK, True),
        ("Please help", "kim@vendor.example", BLOCK, False),
        ("VS: OutgoingEvent", "desk@acme.com", BLOCK, True),
        ("VS: OutgoingEvent", "kim@vendor.example", BLOCK, False),
        ("Re: Fwd: OutgoingEvent", "desk@acme.com", BLOCK, False),
        ("Re: Fwd: OutgoingEvent", "desk@acme.com", "> " + GMAIL.replace("\n", "\n> "), False),
        ("Re: OutgoingEvent", "desk@acme.com", GMAIL, True),
        ("[EXT] FW: OutgoingEvent", "desk@acme.com", "From: Kim [mailto:kim@vendor.example]\nSent: Monday", True),
        ("Enquiry", "desk@acme.com", "From: Kim <kim@vendor.example>\nSubject: Pump\n\nIt leaks.", False),
    ],
)
def test_where_the_subject_does_not_say_a_forward_goes_to_someone_else(subject, to, text, is_forward):
    read = parse(mail(subject, f"For you.\n\n{text}\n", To=to))
    assert author(read) == ("kim@vendor.example" if is_forward else None)


def test_an_attached_forward_gives_the_note_and_the_mail():
    outer = message_from_bytes(mail("Have a look", "For you."), policy=policy.default)
    outer.add_attachment(
        message_from_bytes(mail("OutgoingEvent", "It came broken.", "kim@vendor.example"), policy=policy.default)
    )
    read = parse(outer.as_bytes())
    assert detail.reply_text(read) == "For you.\n\nFrom: kim@vendor.example\nSubject: OutgoingEvent\n\nIt came broken."
    assert (author(read), read.text) == ("kim@vendor.example", "For you.\n")


def test_a_contact_form_is_no_quote():
    text = "New enquiry.\n\n-----\nFrom: Jo <jo@example.org>\nSubject: Pump\n\nIt leaks.\n"
    assert detail.reply_text(parse(mail("Enquiry", text))) == text


@pytest.mark.parametrize(
    ("note", "answer", "is_kept"),
    [
        ("My comments are below.", "The R7.", True),
        ("Thanks.", "[Pat Lee] The R7.", True),
        ("Thanks.", '<span style="color:#FF0000">The R7.</span>', True),
        ("Thanks.", '<span style="background-color:red">The R7.</span>', False),
    ],
)
def test_answers_typed_into_an_outlook_original_stay_and_older_history_goes(note, answer, is_kept):
    block = BLOCK.replace("<", "&lt;").replace("\n", "<br>")
    page = f"<p>{note}</p><p>{block}</p><p>Which model? {answer}</p><p>{block}</p><p>Older words.</p>"
    raw = f"From: Pat Lee <pat@example.org>\nSubject: RE: OutgoingEvent\nContent-Type: text/html\n\n{page}"
    text = detail.reply_text(parse(raw.encode()))
    assert ("The R7." in text, "Older" in text) == (is_kept, False)


def test_a_groups_footer_goes_and_a_signature_stays():
    own, footer = "Ten more.\n-- \nPat", "\n-- \nTo leave, write to sales+unsubscribe@acme.com.\n"
    for text in (own, own + footer):
        assert detail.reply_text(parse(mail(text=text, X_Google_Group_Id="1"))).strip() == own


async def test_a_forwards_author_is_a_participant_but_never_its_sender(world):
    box = world.add()
    await world.start()
    sent = box.deliver(mail("Fwd: OutgoingEvent", GMAIL, "sam@acme.com"))
    await world.settle()
    wanted = {
        "is:forward": [sent],
        "with:@vendor.example": [sent],
        "with:kim": [sent],
        "from:kim": [],
        "is:internal": [],
    }
    assert {query: await world.found(query) for query in wanted} == wanted
