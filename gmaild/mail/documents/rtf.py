"""The text of an RTF document."""

import re

_SKIPPED_NOTE = re.compile(r"\{(?:\\\*)?\\(?:footnote|header[lrf]?|footer[lrf]?)\b")  # striprtf drops these groups


def text_of(content: bytes) -> str:
    from striprtf.striprtf import rtf_to_text

    text: str = rtf_to_text(_SKIPPED_NOTE.sub(r"{\\par ", content.decode("latin-1")), errors="replace")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # RTF writes an emoji as two halves
