"""The words inside attachments: found, served, sent, and gone with their mail."""

from tests.support.files import docx, pdf, with_files, zipped

CONTRACT = docx("Clause 14.2 limits the indemnity.")


async def test_a_search_looks_inside_files_and_a_filter_does_not(world):
    box, receiver = world.add(), world.add_receiver(query="-indemnity", include=["attachment_text"])
    await world.start()
    files = [{"a.docx": CONTRACT, "b.png": b"\x89PNG\r\n"}, {"a.zip": zipped({"a": CONTRACT})}, {"a.pdf": pdf("Other")}]
    sent = [box.deliver(with_files(each, text="Signed copy.")) for each in files]
    await world.advance(5)
    wanted = {'"clause 14.2" signed': sent[:2], "signed -indemnity": sent[2:], "other OR indemnity": sent}
    assert {query: await world.found(query) for query in wanted} == wanted
    assert (await world.get("/v1/events", q="indemnity", after=0))["events"] == []
    assert sent[0] in await world.command("search", "indemnity")
    first = next(event["data"]["message"] for event in receiver.events if event["data"]["message"]["id"] == sent[0])
    assert [(file["text"], file["text_state"]) for file in first["attachments"]] == [
        ("Clause 14.2 limits the indemnity.", "read"),
        ("", "unsupported"),
    ]
    assert await world.message(box, sent[2], "/attachments/0/text") == {"text": "Other", "state": "read"}
    await world.message(box, sent[2], "/attachments/1/text", expect=404)


async def test_a_common_word_is_found_in_mail_and_files_alike_newest_first(world, monkeypatch):
    monkeypatch.setattr("gmaild.store.mail.search.FEW_MATCHES", 1)
    monkeypatch.setattr("gmaild.store.mail.search.NEWEST_TRIED_FIRST", (4,))
    box = world.add()
    await world.start()
    mails = [with_files({"a.txt": b"pump %d" % n}) if n % 2 else with_files({}, text="pump") for n in range(6)]
    sent = [box.deliver(raw, age=60 - number) for number, raw in enumerate(mails)]
    await world.advance(5)
    for limit in (2, 6):
        page = await world.get("/v1/search", q="pump", limit=limit)
        assert [message["id"] for message in page["messages"]] == sent[::-1][:limit]


async def test_text_that_does_not_fit_is_named_as_omitted(world):
    box, receiver = world.add(), world.add_receiver(include=["attachment_text"], max_bytes="20KB")
    await world.start()
    box.deliver(with_files({"a.txt": b"Short", "b.txt": b"long " * 10_000}))
    await world.advance(5)
    message = receiver.events[0]["data"]["message"]
    assert ([file["text"] for file in message["attachments"]], message["omitted"]) == (
        ["Short", None],
        ["attachment_text"],
    )


async def test_a_file_is_read_once_and_its_words_leave_the_disk_with_its_last_mail(world, monkeypatch):
    boxes = [world.add(f"{name}@acme.com") for name in "abc"]
    world.add_receiver(include=["attachment_text"], events=["message.added"])
    await world.start()
    readers, hold = [], world.services.sandbox.hold
    monkeypatch.setattr(world.services.sandbox, "hold", lambda *a, **k: readers.append(a[0].__name__) or hold(*a, **k))
    sent = [box.deliver(with_files({"a.docx": CONTRACT})) for box in boxes]
    await world.advance(5)
    assert readers.count("read_text") == 1
    for box, key in zip(boxes, sent, strict=True):
        assert world.on_disk("indemnity") and key in await world.found("indemnity")
        box.delete(key)
        await world.advance(60)
    assert world.on_disk("indemnity") == []


async def test_reading_shows_its_progress_and_goes_on_after_a_crash(world):
    box = world.add()
    await world.start()
    sent = box.deliver(with_files({"a.docx": CONTRACT}))
    await world.settle()
    assert (await world.announced(), await world.found("indemnity")) == ([sent], [])
    assert "with 1 to go" in await world.command("status")
    await world.crash()
    await world.start()
    assert (await world.found("indemnity"), (await world.get("/v1/health"))["notes"]) == ([sent], [])


async def test_turning_reading_off_empties_the_index_and_turning_it_on_fills_it(world):
    box = world.add()
    await world.start()
    sent = box.deliver(with_files({"a.docx": CONTRACT}))
    await world.advance(5)
    world.config["sync"]["read_attachments"] = False
    await world.reload()
    assert (await world.message(box, sent, "/attachments/0/text"))["state"] == "read"
    await world.advance(60)
    assert (await world.found("indemnity"), world.on_disk("indemnity")) == ([], [])
    world.config["sync"]["read_attachments"] = True
    await world.reload()
    assert await world.found("indemnity") == [sent]


async def test_a_small_mail_that_unpacks_to_much_text_is_sent_with_the_rest_omitted(world):
    box, receiver = world.add(), world.add_receiver(include=["attachment_text"])
    await world.start()
    swelling = zipped({"a.txt": "слово текст " * 41_000})
    box.deliver(with_files({f"{number}.zip": swelling for number in range(20)}))
    await world.advance(10)
    message = receiver.events[0]["data"]["message"]
    assert message["omitted"] == ["attachment_text"]
    assert sum(file["text"] is not None for file in message["attachments"]) == 5


async def test_the_same_bytes_are_read_in_the_charset_that_each_mail_names(world):
    box = world.add()
    await world.start()
    head = b"Content-Type: text/csv; name=a.csv; charset=%b\n\n"
    sent = [box.deliver(head % charset + b"\xe4\xe0") for charset in (b"windows-1252", b"windows-1251")]
    await world.advance(5)
    assert [(await world.message(box, one, "/attachments/0/text"))["text"] for one in sent] == ["äà", "да"]
