"""What a file really is: by its first bytes, else by its name, else as its sender says."""

import mimetypes
import re
from functools import cache

PDF, RTF, ZIP, TNEF = "application/pdf", "application/rtf", "application/zip", "application/ms-tnef"
MESSAGE, CALENDAR, CMS = "message/rfc822", "text/calendar", "application/pkcs7-mime"
OOXML, OPEN_DOCUMENT = "application/vnd.openxmlformats-officedocument.", "application/vnd.oasis.opendocument."
DOCX, XLSX = f"{OOXML}wordprocessingml.document", f"{OOXML}spreadsheetml.sheet"
PPTX = f"{OOXML}presentationml.presentation"
DOC, XLS, PPT = "application/msword", "application/vnd.ms-excel", "application/vnd.ms-powerpoint"
MSG = "application/vnd.ms-outlook"
XML_TYPES = ("application/xml", "text/xml")
UNKNOWN = "application/octet-stream"
OLE = b"\xd0\xcf\x11\xe0"  # the container of old Office files, and of encrypted new ones
_OLE_STREAMS = {"__substg1.0_": MSG, "PowerPoint Document": PPT, "WordDocument": DOC, "Workbook": XLS}
_START_OF_PAGE = re.compile(rb"<(?:!doctype html|html|table|meta|head|body|div|style)\b", re.IGNORECASE)
_SIGNATURES = {
    b"%PDF-": PDF,
    b"{\\rtf": RTF,
    b"\x78\x9f\x3e\x22": TNEF,
    b"BEGIN:VCALENDAR": CALENDAR,
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"II*\0": "image/tiff",
    b"MM\0*": "image/tiff",
    b"\x1f\x8b\x08": "application/gzip",
    b"7z\xbc\xaf\x27\x1c": "application/x-7z-compressed",
    b"Rar!\x1a\x07": "application/vnd.rar",
    b"MZ\x90\0": "application/vnd.microsoft.portable-executable",
}
_OOXML_FOLDERS = {b"word/": DOCX, b"xl/": XLSX, b"ppt/": PPTX}
_OPEN_DOCUMENT = re.compile(rb"mimetype(application/vnd\.oasis\.opendocument\.[a-z-]{1,30})")
_BY_SUFFIX = {  # what Python's table lacks, in some versions or in all
    ".docx": DOCX,
    ".xlsx": XLSX,
    ".pptx": PPTX,
    ".odt": f"{OPEN_DOCUMENT}text",
    ".ods": f"{OPEN_DOCUMENT}spreadsheet",
    ".odp": f"{OPEN_DOCUMENT}presentation",
    ".msg": MSG,
    ".rtf": RTF,
    ".ics": CALENDAR,
    ".p7m": CMS,
    ".md": "text/markdown",
    ".log": "text/plain",
}


def detect(content: bytes, filename: str, content_type: str) -> str:
    if content_type.startswith(("message/", "multipart/")):  # whose name is often just a subject
        return content_type
    if signed := _by_content(content):
        return signed
    named = by_name(filename) or content_type
    if content.startswith(OLE):
        return named if named in _OLE_STREAMS.values() else _kind_of_ole(content) or named
    if named in (DOC, XLS):  # banks and shops export a page, XML or plain text under these names
        return _kind_of_markup(content) or (named if b"\0" in content[2:200:2] else "text/plain")
    return _kind_of_markup(content) or named if named == UNKNOWN else named


def _kind_of_ole(content: bytes) -> str | None:
    return next((kind for stream, kind in _OLE_STREAMS.items() if stream.encode("utf-16-le") in content), None)


def _kind_of_markup(content: bytes) -> str | None:
    start = content[:1024].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if _START_OF_PAGE.match(start):
        return "text/html"
    return XML_TYPES[0] if start.startswith(b"<?xml") else None


def by_name(filename: str) -> str | None:
    suffix = filename[filename.rfind(".") :].strip().lower()
    found = _BY_SUFFIX.get(suffix) or _known_types().types_map[True].get(suffix)
    return None if found == UNKNOWN else found


def usual_suffix(content_type: str) -> str:
    return _known_types().guess_extension(content_type) or ".bin"


@cache
def _known_types() -> mimetypes.MimeTypes:
    mimetypes.knownfiles.clear()  # which a worker may not open
    return mimetypes.MimeTypes()  # Python's own table, so that the answer is the same on every machine


def _by_content(content: bytes) -> str | None:
    if content.startswith(b"PK\x03\x04"):
        return _kind_of_zip(content)
    start = content[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


def _kind_of_zip(content: bytes) -> str:
    """Office files are zips. Only the list of members is looked at, since the zip may also hold such a file."""
    if named := _OPEN_DOCUMENT.match(content, 30):
        return named[1].decode()
    end = max(content.rfind(b"PK\x05\x06"), 0)
    members = content[max(end - int.from_bytes(content[end + 12 : end + 16], "little"), 0) : end]
    folders = _OOXML_FOLDERS.items() if b"[Content_Types].xml" in members else ()
    main = (
        kind for folder, kind in folders if re.search(rb"(?<!/)%b(?:document|workbook|presentation)" % folder, members)
    )
    return next(main, ZIP)
