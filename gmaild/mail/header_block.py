"""The lines of From, Date and Subject that a mail program writes above a mail that it quotes or forwards."""

import re
from typing import NamedTuple

MAX_LINES = 12
MAX_LINE = 400
ADDRESS = re.compile(r"[\w.+-]@[\w-]{1,63}\.\w")
TIME = re.compile(r"(?<!\d)\d{1,2}(?:[:h]|时|時|시 ?)\d\d|(?<![\d.])\d{1,2}\.\d\d(?![\d.])")
DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|(?<!\d)\d{1,2}[/.-]\d{1,2}[/.-]\d\d(?!\d)")
FIELD = re.compile(r"[\s*]{0,20}([^\W\d][^:：*<>@\d]{0,24}?)[\s*]{0,3}[:：](?!//)")
_FROM = {
    *"from von de da van fra från od от від lähettäjä feladó kimden gönderen nadawca šalje pošiljatelj nuo".split(),
    *"expéditeur mittente remitente afzender από dari từ จาก מאת من 发件人 寄件者 寄件人 差出人 送信者".split(),
    *("보낸 사람", "보낸사람", "de la", "от кого"),
}
_SUBJECT = {
    *"subject betreff objet sujet asunto assunto oggetto onderwerp emne ämne aihe temat тема konu tárgy".split(),
    *"předmět predmet subiect subiectul naslov θέμα נושא الموضوع 主题 主旨 件名 제목".split(),
}
_SENT = {
    *"sent gesendet envoyé enviado enviada inviato verzonden sendt skickat wysłano отправлено gönderildi".split(),
    *"lähetetty elküldve odesláno 发送时间 送信日時".split(),
}
_ANSWERED_SUBJECT = re.compile(r"[:：][\s*]{0,3}(?:re|aw|sv|fwd?|vs|wg|tr|回复)\s?[:：]", re.IGNORECASE)


class HeaderBlock(NamedTuple):
    fields: list[tuple[str, str]]  # each name is in lower case
    text: str
    length: int  # in lines

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.fields]

    @property
    def has_time(self) -> bool:
        return bool(DATE.search(self.text) and TIME.search(self.text))

    @property
    def says_sent(self) -> bool:
        return not _SENT.isdisjoint(self.names)

    @property
    def author(self) -> str | None:
        """In a language that is not known here, it is the first line that has an address."""
        named = (value for name, value in self.fields if name in _FROM)
        return next(named, None) or next((value for _, value in self.fields if ADDRESS.search(value)), None)

    @property
    def subject(self) -> str | None:
        return next((value for name, value in self.fields if name in _SUBJECT), None)

    def is_of_a_mail(self, is_ruled_off: bool) -> bool:
        """A form or an itinerary has such lines too, so it takes a sender and the signs of a mail."""
        names, has_address = self.names, bool(ADDRESS.search(self.text))
        has_subject = self.subject is not None or bool(_ANSWERED_SUBJECT.search(self.text))
        if names[0] in _FROM or (names[0] in (*_SUBJECT, "date", "to", "sent") and not _FROM.isdisjoint(names)):
            return (
                has_address + self.has_time + has_subject + is_ruled_off + self.says_sent >= 2
                and (len(names) > 1 or is_ruled_off)
                and (has_address or self.says_sent or (has_subject and is_ruled_off))
            )
        is_sender_first = bool(ADDRESS.search(self.fields[0][1]))
        is_marked = is_ruled_off or bool(_ANSWERED_SUBJECT.search(self.text))
        return len(names) >= 4 and self.has_time and is_sender_first and is_marked


def read(lines: list[str], position: int) -> HeaderBlock | None:
    """The run of `name: value` lines that begins here, if one does."""
    if position >= len(lines) or not FIELD.match(lines[position]):
        return None
    fields: list[tuple[str, str]] = []
    text, others, length = "", 0, 0
    for count, whole_line in enumerate(lines[position : position + MAX_LINES], 1):
        line = whole_line[:MAX_LINE].replace("\u200e", "")  # Windows puts this mark of direction around every number
        if found := FIELD.match(line):
            if fields and found[1].strip().casefold() == fields[0][0]:  # the next block has begun
                break
            fields.append((found[1].strip().casefold(), line[found.end() :].strip("* \t")))
            others, length = 0, count
        elif (others := others + 1) > 1:  # one may be blank, or the rest of a long list
            break
        text += f"{line}\n"
    return HeaderBlock(fields, text, length) if fields else None
