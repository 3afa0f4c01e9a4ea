"""The TOML file: `schema` says what it may hold, `reader` turns it into a Config or says what to mend."""

from gmaild.config.reader import load
from gmaild.config.schema import Config

__all__ = ["Config", "load"]
