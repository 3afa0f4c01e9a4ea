"""Reads and adds to the revocations file, off the loop."""

import asyncio

from gmaild.store.admin import revocations
from gmaild.store.admin.revocations import Revocation
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable, failure_of


class RevocationFile:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._writing = asyncio.Lock()
        self.path = revocations.path_beside(db.path)

    async def read(self) -> list[Revocation]:
        return await asyncio.to_thread(revocations.read, self.path)

    async def append(self, entry: Revocation) -> None:
        """Adds an entry that the database has taken account of already."""
        async with self._writing:
            try:
                await asyncio.to_thread(revocations.append, self.path, entry)
            except OSError as error:
                said = f"cannot write to {self.path}: {error.strerror}. A restore of an older backup would undo this."
                raise Unavailable(failure_of(error, self.path) or said) from None
        await self._db.write(revocations.mark_applied, entry)
