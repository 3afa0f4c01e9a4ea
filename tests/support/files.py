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
