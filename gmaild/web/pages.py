"""Serves the dashboard's files. They hold no data: the page gets that from the API, with a token."""

from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# HTML mail is put into this empty page: its own styles apply, no script runs, and nothing loads from anywhere.
_MAIL_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'; sandbox allow-same-origin allow-popups allow-popups-to-escape-sandbox"
)


async def serve(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    file = files(__package__) / "dashboard" / name
    if not file.is_file():
        raise web.HTTPNotFound
    policy = _MAIL_POLICY if name == "mail-frame.html" else _PAGE_POLICY
    content_type = _CONTENT_TYPES[PurePath(name).suffix]
    return web.Response(
        body=file.read_bytes(), content_type=content_type, charset="utf-8", headers={"Content-Security-Policy": policy}
    )


def add_to(app: web.Application) -> None:
    app.router.add_get("/", serve)
    app.router.add_get(r"/dashboard/{name:[a-z-]{1,40}\.(?:html|css|js|svg)}", serve)
