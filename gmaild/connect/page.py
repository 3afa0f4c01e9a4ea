"""The one small page that a person sees, and what it can say. It runs no script and loads nothing."""

import base64
import hashlib
from html import escape

from aiohttp import web

_STYLE = """
:root { color-scheme: light dark; font: 17px/1.55 system-ui, sans-serif }
body { max-width: 30rem; margin: 12vh auto; padding: 0 1.25rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; line-height: 1.25 }
li { margin: .35rem 0 }
button { font: inherit; font-weight: 600; padding: .7rem 1.4rem; border: 0; border-radius: .5rem; cursor: pointer;
  color: #fff; background: #1a5fb4 }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
HEADERS = {
    # No form-action: browsers apply it to the redirects that follow, and those are Google's to choose.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}
# By the `error` that is added to a return_url.
ERRORS = {
    "access_denied": "You did not agree at Google, or your organisation does not allow it.",
    "scope_missing": "The box that lets {asker} read your mail was not ticked at Google. Please tick it.",
    "no_refresh_token": "Google did not grant lasting access. Please try again.",
    "wrong_account": "You signed in as {detail}, and this link is for {address}. Please choose that account.",
    "not_allowed": "That mailbox cannot be connected with this link. Please tell {asker}.",
    "no_gmail": "That Google account has no Gmail. Please choose another account.",
    "misconfigured": "This service is not set up correctly, and trying again will not help. Please tell {asker}.",
    "unavailable": "Google or this service did not answer as it should. Please try again in a minute.",
}


def invitation(asker: str, address: str | None) -> web.Response:
    facts = (
        "<ul><li>The access is <strong>read-only</strong>. It cannot send, change or delete anything.</li>"
        f"<li>{escape(asker)} will be able to read the mail in it, and to keep a copy.</li>"
        "<li>You can end it at any time, under Security in your Google Account.</li></ul>"
    )
    return _page(
        200,
        "Connect your Gmail",
        f"{asker} asks to read {address or 'your mailbox'}.",
        facts + _button("", "Continue to Google"),
    )


def connected(asker: str, address: str) -> web.Response:
    return _page(200, "Your mailbox is connected", f"{asker} can now read {address}. You can close this page.")


def failed(why: str, link: str, **facts: str) -> web.Response:
    return _page(400, "Nothing was connected", ERRORS[why].format(**facts), _button(link, "Try again"))


def refused(status: int, asker: str) -> web.Response:
    title, text = {
        400: (
            "This page cannot go on",
            "It was begun in another browser, or too long ago. Please open the link again.",
        ),
        404: ("This link is not complete", "Please check that you have the whole link, and nothing after it."),
        410: (
            "This link no longer works",
            f"It has been used or withdrawn, or has expired. Please ask {asker} for a new one.",
        ),
        413: ("That is too much", "This page takes no data."),
        429: ("Too many requests", "Please try again in a minute."),
        503: ("This service is not ready", "Please try again in a minute."),
    }[status]
    return _page(status, title, text)


def _button(action: str, text: str) -> str:
    target = f' action="{escape(action)}"' if action else ""
    return f'<form method="post"{target}><button>{text}</button></form>'


def _page(status: int, title: str, text: str, markup: str = "") -> web.Response:
    head = (
        f'<meta name="viewport" content="width=device-width, '
        f'initial-scale=1"><title>{title}</title><style>{_STYLE}</style>'
    )
    body = f'<!doctype html><html lang="en">{head}<main><h1>{title}</h1><p>{escape(text)}</p>{markup}</main></html>'
    return web.Response(status=status, text=body, content_type="text/html")
