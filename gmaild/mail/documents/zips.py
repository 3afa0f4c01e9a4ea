"""The files in a zip, unpacked a piece at a time so that one which swells is stopped early."""

import io
from collections.abc import Iterator
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from gmaild.mail.decoding import IN_ZIPS, likeliest_charset
from gmaild.mail.documents.limits import MAX_MEMBERS, Allowance, Encrypted, PastLimit

CHUNK = 64 << 10
_ENCRYPTED_FLAG = 1
_UTF8_FLAG = 0x800


def opened(content: bytes) -> ZipFile:
    return ZipFile(io.BytesIO(content))


def members(archive: ZipFile) -> Iterator[tuple[str, ZipInfo]]:
    """Yields each file with its name. It leaves out the side files that macOS adds."""
    listed = archive.infolist()[:MAX_MEMBERS]
    unmarked = "\n".join(one.filename for one in listed if not one.flag_bits & _UTF8_FLAG)
    charset = likeliest_charset(unmarked.encode("cp437", "replace"), IN_ZIPS)  # Python took them for CP437
    files = (one for one in archive.infolist() if not one.is_dir() and not one.filename.startswith("__MACOSX/"))
    for count, member in enumerate(files):
        if count == MAX_MEMBERS:
            raise PastLimit
        is_marked = member.flag_bits & _UTF8_FLAG
        yield (
            member.filename if is_marked else member.filename.encode("cp437", "replace").decode(charset, "replace"),
            member,
        )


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


def start_of(archive: ZipFile, member: ZipInfo) -> bytes:
    return next(chunks(archive, member, Allowance()), b"")
