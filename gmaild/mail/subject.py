"""What the prefix of a subject says: that the mail answers another, or passes one on."""

import re
from typing import Literal

_PREFIX = re.compile(r"\s*(?:\[[^\]]{0,60}\]\s*){0,3}([^\s:：\[]{1,20}(?: \S{1,10})??)(?:\[\d{1,3}\])?\s?[:：]\s*")
# "VS" is in neither: it marks a reply in Finnish, and a forward in Danish.
_REPLY = {*"re aw sv antw odp r rif res ynt vá atb bls отв απ השב رد 回复 答复 回覆 返信 답장 회신".split()}
_FORWARD = {
    *"fw fwd wg tr rv enc i vb vl pd fs doorst ilt i̇lt trs továbbítás пересл πρθ הועבר 转发 轉寄 転送 전달".split()
}


def prefix_of(subject: str) -> Literal["reply", "forward"] | None:
    name = found[1].casefold() if (found := _PREFIX.match(subject)) else ""
    return "reply" if name in _REPLY else "forward" if name in _FORWARD else None


def without_prefix(subject: str) -> str:
    return subject[found.end() :] if prefix_of(subject) and (found := _PREFIX.match(subject)) else subject
