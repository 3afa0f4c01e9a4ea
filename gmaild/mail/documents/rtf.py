"""The text of an RTF document."""

import re

# striprtf drops these groups: notes, headers, and text boxes with the shapes around them
_SKIPPED = re.compile(r"\{(?:\\\*)?\\(?:footnote|header[lrf]?|footer[lrf]?|shp(?:grp|inst|txt)?|do|dptxbxtext)\b")


def text_of(content: bytes) -> str:
    from striprtf.striprtf import rtf_to_text

    text: str = rtf_to_text(_SKIPPED.sub(r"{\\par ", content.decode("latin-1")), errors="replace")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # RTF writes an emoji as two halves
