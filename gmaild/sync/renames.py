"""Learns what Gmail now calls a mailbox, since that is the name under which it notifies."""

from contextlib import suppress
from functools import partial

from gmaild.google.errors import Rejected, Transient
from gmaild.mail.addresses import canonical
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context


class Renames:
    def __init__(self, context: Context, renamed_to: str | None) -> None:
        self._context = context
        self.renamed_to = renamed_to
        self.is_due = False

    def recheck(self) -> None:
        self.is_due = True

    async def check(self) -> bool:
        """True if the name is not the one that was known."""
        name = self.renamed_to
        with suppress(Rejected, Transient):  # the next `recheck` asks again
            address = (await self._context.gmail.profile()).email_address.lower()
            name = None if canonical(address) == canonical(self._context.owner.address) else address
        self.is_due, is_new = False, name != self.renamed_to
        if is_new:
            await self._context.db.write(self._save, name)
        return is_new

    def _save(self, tx: Transaction, name: str | None) -> None:
        mailboxes.save_renamed_to(tx, self._context.owner.key, name)
        tx.on_commit(partial(setattr, self, "renamed_to", name))
