"""Finds the stored mail that a reply answers, so that its quote can be compared with what was really said."""

from gmaild.mail import index
from gmaild.mail.typed_answers import MAX_COMPARED_CHARACTERS
from gmaild.store.mail import bodies, matching, search_index
from gmaild.store.transaction import Sql


def words(sql: Sql, mailbox: str, in_reply_to: str | None) -> str:
    """Returns the words of its body. They are empty unless this mailbox has all of it."""
    if not in_reply_to:
        return ""
    mark = matching.quoted(index.exact("rfc822msgid", in_reply_to.strip("<>")))
    row = sql.execute(
        f"""SELECT key FROM messages NOT INDEXED WHERE key IN ({search_index.matches()}) AND content = 'full'
            AND NOT unparsed AND mailbox = (SELECT key FROM mailboxes WHERE address = ?)""",
        (mark, mark, mailbox),
    ).fetchone()
    body = "".join(bodies.words(sql, row[0])[-1:]) if row else ""
    return body if len(body) <= MAX_COMPARED_CHARACTERS else ""
