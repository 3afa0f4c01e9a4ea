"""gmaild tells your software about every change in your Gmail mailboxes. Its Python modules are all internal."""

__version__ = "2.0.0"
