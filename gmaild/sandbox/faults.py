"""Tells an error that odd content causes in a parser from one that the machine causes."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_MACHINE_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO)


@contextmanager
def third_party_parser() -> Iterator[None]:
    """Ignores the errors that odd input causes in a library."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or is_fault_of_machine(error):
            raise


def is_fault_of_machine(error: BaseException) -> bool:
    """A process that is short of files or memory fails to import, too."""
    return isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno in _MACHINE_ERRORS)
