"""gmaild tells your software about every change in your Gmail mailboxes. Its Python modules are all internal."""

__version__ = "1.2.0"
