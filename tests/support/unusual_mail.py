"""Mail whose telling word, "salaries", is where a reader could miss it."""

import base64

from tests.support import mail

HEAD = b"From: pat@example.org\nSubject: Hello\n"


def page(markup):
    return HEAD + b"Content-Type: text/html; charset=utf-8\n\n" + markup


def with_picture(lines, start=b"Hi"):
    picture = (b"A" * 76 + b"\n") * lines
    return page(b'<p>%b</p><img src="data:image/png;base64,%b"><p>The salaries follow.</p>' % (start, picture))


def with_recipients(count):
    others = b",\n ".join(b"user%d@acme.com" % number for number in range(count))
    return HEAD + b"To: %b, salaries@example.net\n\nHello" % others


def nested(subject="Hello", text="salaries"):
    levels = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(60))
    return f"From: pat@example.org\nSubject: {subject}\n{levels}\n".encode() + base64.b64encode(text.encode())


ORDINARY = {
    "after a picture": with_picture(15_000),
    "after a picture and a bad byte": with_picture(15_000, b"Hi\xe9"),
    "after a photo of 6 MB": with_picture(80_000),
    "after a table": page(b"<table>" + b"<tr><td>Widget</td><td>12</td></tr>" * 35_000 + b"</table>salaries"),
    "after a long log": HEAD + b"\n" + b"log line of the server\n" * 20_000 + b"salaries",
    "only in the HTML": mail(text="Please see our news. " * 100, html="<p>Please see our news, and salaries."),
    "only in the plain part": mail(text="View as html: salaries", html="<p>One two three four five six seven"),
    "in Reply-To": mail(Reply_To="Salaries <desk@example.net>"),
    "the last of many recipients": with_recipients(1500),
}
BEYOND_LIMITS = {
    "text": (HEAD + b"\n" + b"log line of the server\n" * 100_000 + b"salaries", "text"),
    "broken base64": (HEAD + b"Content-Transfer-Encoding: base64\n\nSGVsbG8g!c2FsYXJpZXM=", "text"),
    "levels": (nested(), "parts"),
    "recipients": (with_recipients(2500), "headers"),
}
