"""The values in an XML file, and the files that it carries in base64, as electronic invoices do."""

import binascii
import re
from collections.abc import Mapping
from contextlib import suppress

from gmaild.mail import file_types
from gmaild.mail.documents import xml_stream
from gmaild.mail.documents.limits import Allowance
from gmaild.mail.documents.zips import CHUNK

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/=]{40,}+\s*+){1,}+[A-Za-z0-9+/=]*+")
_SHORTEST_FILE = 100  # in base64
_NO_VALUES = ("schemaLocation", "noNamespaceSchemaLocation")


class XmlFile(xml_stream.Listener):
    def __init__(self) -> None:
        self.values: list[str] = []
        self.files: list[tuple[str, bytes]] = []
        self._pieces: list[str] = []
        self._attributes: Mapping[str, str] = {}

    def open(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.shut(tag)
        self._attributes = attributes
        self.values += (value for name, value in attributes.items() if name not in _NO_VALUES)

    def data(self, text: str) -> None:
        self._pieces.append(text)

    def shut(self, tag: str) -> None:
        text = "".join(self._pieces).strip()
        self._pieces.clear()
        if len(text) >= _SHORTEST_FILE and _BASE64.fullmatch(text):
            with suppress(binascii.Error):
                self._add_file(binascii.a2b_base64(text))
        elif text:
            self.values.append(text)

    def _add_file(self, content: bytes) -> None:
        """What has neither a name nor a known type is a signature or a certificate."""
        name = self._attributes.get("filename", "")
        kind = file_types.detect(content, name, self._attributes.get("mimeCode", file_types.UNKNOWN))
        if name or kind != file_types.UNKNOWN:
            self.files.append((name or f"attachment{file_types.usual_suffix(kind)}", content))


def parse(content: bytes, allowance: Allowance) -> XmlFile | None:
    """Returns None if it is not well formed. XML names its own encoding."""
    from lxml import etree

    found = XmlFile()
    parser = etree.XMLParser(target=found, resolve_entities="internal", no_network=True, huge_tree=True)  # type: ignore[arg-type]
    content = content.lstrip()
    try:
        for start in range(0, len(content), CHUNK):
            allowance.spend()
            parser.feed(content[start : start + CHUNK])
        parser.close()
    except etree.XMLSyntaxError:
        return None
    return found
