"""Feeds an XML member of a zip to a listener, with no tree. Names come without their namespace, which varies."""

from collections.abc import Mapping
from zipfile import ZipFile

from gmaild.mail.documents import zips
from gmaild.mail.documents.limits import Allowance


class Listener:
    def open(self, tag: str, attributes: Mapping[str, str]) -> None: ...

    def shut(self, tag: str) -> None: ...

    def data(self, text: str) -> None: ...

    # What lxml calls

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.open(_local(tag), {_local(name): value for name, value in attributes.items()} if attributes else {})

    def end(self, tag: str) -> None:
        self.shut(_local(tag))

    def close(self) -> None: ...


def feed(archive: ZipFile, name: str, listener: Listener, allowance: Allowance) -> None:
    from lxml import etree

    parser = etree.XMLParser(target=listener, resolve_entities=False, no_network=True)  # type: ignore[arg-type]
    for chunk in zips.chunks(archive, name, allowance):
        parser.feed(chunk)
    parser.close()


def _local(name: str) -> str:
    return name.rpartition("}")[2]
