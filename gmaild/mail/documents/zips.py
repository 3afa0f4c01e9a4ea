"""The files in a zip, unpacked a piece at a time so that one which swells is stopped early."""

import io
from collections.abc import Iterator
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from gmaild.mail.documents.limits import MAX_MEMBERS, Allowance, Encrypted, PastLimit

CHUNK = 64 << 10
_ENCRYPTED_FLAG = 1


def opened(content: bytes) -> ZipFile:
    return ZipFile(io.BytesIO(content))


def members(archive: ZipFile) -> Iterator[ZipInfo]:
    """Without folders, and without the side files that macOS adds."""
    files = (one for one in archive.infolist() if not one.is_dir() and not one.filename.startswith("__MACOSX/"))
    for count, member in enumerate(files):
        if count == MAX_MEMBERS:
            raise PastLimit
        yield member


def chunks(archive: ZipFile, member: ZipInfo | str, allowance: Allowance) -> Iterator[bytes]:
    info = archive.getinfo(member) if isinstance(member, str) else member
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise Encrypted
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python unpacks the other methods without a bound
        raise NotImplementedError
    with archive.open(info) as file:
        while chunk := file.read(CHUNK):
            allowance.spend(len(chunk))
            yield chunk


def unpack(archive: ZipFile, member: ZipInfo | str, allowance: Allowance) -> bytes:
    unpacked = io.BytesIO()
    for chunk in chunks(archive, member, allowance):
        unpacked.write(chunk)
    return unpacked.getvalue()
