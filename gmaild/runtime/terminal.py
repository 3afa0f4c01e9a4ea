"""Lines to and from a terminal."""

import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def printable(text: str, width: int | None = None) -> str:
    """Mail must not be able to move the cursor, set colours or start a line of its own."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def sender(message: dict[str, Any]) -> str:
    address = message.get("from") or {}
    return printable(address.get("address") or address.get("name") or "(no sender)", 40)


def event_line(event: dict[str, Any]) -> str:
    data, message = event["data"], event["data"].get("message")
    if message is None:
        detail = printable(data.get("error", ""))
    elif "subject" not in message:
        detail = message["id"]
    else:
        names = message["label_names"]
        changes = [
            f"{sign}{names.get(label, label)}"
            for sign, key in (("+", "added"), ("-", "removed"))
            for label in data.get(key, ())
        ]
        notes = [*changes, *([data["reason"]] if data.get("reason", "arrived") != "arrived" else [])]
        notes += ["unavailable"] * (message["content"] == "unavailable")
        detail = f"{sender(message)}: {printable(message['subject'], 70)}" + (
            printable(f"  [{' '.join(notes)}]") if notes else ""
        )
    return (
        f"{event['timestamp'][11:19]}  {event['type']:<17}  {data.get('mailbox') or data['destination']}  {detail}"
    ).rstrip()


def on_each_typed_line(handle: Callable[[str], None]) -> None:
    """Calls `handle` on the running loop, for each line that is not blank."""
    import asyncio  # not at the top: --help imports this module

    loop = asyncio.get_running_loop()
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # or reading the terminal would suspend a background job

    def read() -> None:
        # Unbuffered, or this thread would hold the lock of stdin when the interpreter exits.
        with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as keyboard:
            for line in filter(None, map(bytes.strip, keyboard)):
                loop.call_soon_threadsafe(handle, line.decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()


def counted(count: int, one: str, many: str | None = None) -> str:
    """Such as "1 message" or "2 messages"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
