"""The TOML file: `schema` says what it may hold, `reader` turns it into a Config or says what to mend."""

from gmaild.config.schema import Config

__all__ = ["Config"]
