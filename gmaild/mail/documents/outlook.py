"""A mail that Outlook has saved as a .msg file."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gmaild.mail import html
from gmaild.mail.documents import rtf

if TYPE_CHECKING:
    from oxmsg import Message

_COMPRESSED_RTF = 0x1009


def text_of(content: bytes) -> str:
    from compressed_rtf import decompress

    message = _load(content)
    body = message.body or html.read(message.html_body or "", strictly=True).text
    if not body and (formatted := message.properties.binary_prop_value(_COMPRESSED_RTF)):
        body = rtf.text_of(decompress(formatted))
    recipients = ", ".join(f"{one.name} <{one.email_address}>" for one in message.recipients)
    head = {"From": message.sender, "To": recipients, "Subject": message.subject}
    return "".join(f"{name}: {value}\n" for name, value in head.items() if value) + f"\n{body}"


def files_in(content: bytes) -> Iterator[tuple[str, bytes | None]]:
    """The content is None for a link, or for a mail that is attached in Outlook's own form."""
    return ((file.file_name or "", file.file_bytes) for file in _load(content).attachments)


def _load(content: bytes) -> "Message":
    from oxmsg import Message

    return Message.load(content)
