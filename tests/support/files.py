"""Small files of the kinds that people attach."""

import io
import struct
import zipfile
from email.message import EmailMessage

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def with_files(files, subject="Files", text="See the files.", kind="application/octet-stream"):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "buyer@example.org", "support@acme.com", subject
    message.set_content(text)
    for name, content in files.items():
        message.add_attachment(content, *kind.split("/"), filename=name)
    return message.as_bytes()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def docx(*paragraphs):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    document = f'<w:document xmlns:w="{W}"><w:body>{body}</w:body></w:document>'
    return zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": document})


def pdf(*pages):
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        stream = "BT /F 10 Tf 12 TL 40 800 Td " + " ".join(f"({line}) '" for line in page.splitlines()) + " ET"
        contents = f"/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources{font}{contents}>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()


def tnef(files, text=None):
    def field(level, tag, data):
        return struct.pack("<BII", level, tag, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)

    made = struct.pack("<IH", 0x223E9F78, 1) + field(1, 0x00089006, struct.pack("<I", 0x10000))
    made += field(1, 0x0002800C, text.encode()) if text else b""
    for name, content in files.items():
        made += field(2, 0x00069002, bytes(14)) + field(2, 0x00018010, name.encode() + b"\0")
        made += field(2, 0x0006800F, content)
    return made


def raw_pdf(drawn, page="", root="", more=()):
    """One page. The objects in `more` are numbered from 5, and a pair is a stream's dictionary and its content."""
    resources = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>/XObject<</I 5 0 R>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{root}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R{resources}{page}>>",
        ("", drawn),
        *more,
    ]
    objects = [
        one if isinstance(one, str) else f"<<{one[0]}/Length {len(one[1])}>>\nstream\n{one[1]}\nendstream"
        for one in objects
    ]
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode("latin-1")


def pdf_with_file(name, content):
    listed = f"/Names<</EmbeddedFiles<</Names[({name})<</Type/Filespec/F({name})/EF<</F 5 0 R>>>>]>>>>"
    return raw_pdf(
        "BT /F 10 Tf 40 800 Td (Cover) Tj ET", root=listed, more=[("/Type/EmbeddedFile", content.decode("latin-1"))]
    )


def signed(content):
    from asn1crypto.cms import ContentInfo

    inner = {"content_type": "data", "content": content}
    data = {"version": "v1", "digest_algorithms": [], "encap_content_info": inner, "signer_infos": []}
    return ContentInfo({"content_type": "signed_data", "content": data}).dump()


def outlook_msg(subject, body, name, content):
    """An OLE file with one attachment. Each stream is padded to 4,096 bytes, so that it needs no mini stream."""

    def streams(head, values):
        found, listed = {}, bytes(head)
        for tag, data in values.items():
            kind = 0x1F if isinstance(data, str) else 0x102
            found[f"__substg1.0_{tag:04X}{kind:04X}"] = (
                data.ljust(2048, "\0").encode("utf-16-le") if kind == 0x1F else data
            )
            listed += struct.pack("<HHIQ", kind, tag, 6, 4096)
        return found | {"__properties_version1.0": listed + struct.pack("<HHIQ", 3, 0x3705, 6, 1) * 256}

    assert len(content) >= 4096
    outer, inner = streams(32, {0x37: subject, 0x1000: body}), streams(8, {0x3707: name, 0x3701: content})
    entries = [("Root Entry", 5, b""), *((key, 2, data) for key, data in outer.items())]
    entries += [("__attach_version1.0_#00000000", 1, b""), *((key, 2, data) for key, data in inner.items())]
    end, fat, sectors, folder = 0xFFFFFFFE, [0xFFFFFFFD, 2, 0xFFFFFFFE], b"", b""
    for number, (key, kind, data) in enumerate(entries):
        start, count = len(fat) if data else end, -(-len(data) // 512)
        fat += [*range(start + 1, start + count), end] if data else []
        sectors += data.ljust(512 * count, b"\0")
        links = (number + 1 if kind == 2 and number + 1 < len(entries) else -1, -1 if kind == 2 else number + 1)
        folder += struct.pack(
            "<64sHBBiii36xIQ", key.encode("utf-16-le"), 2 * len(key) + 2, kind, 1, -1, *links, start, len(data)
        )
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    return header.ljust(512, b"\xff") + struct.pack(f"<{len(fat)}I", *fat).ljust(512, b"\xff") + folder + sectors
