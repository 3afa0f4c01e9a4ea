"""[[database]]: a table in PostgreSQL that is kept equal to the stored mail. It is sent no events."""

from typing import Annotated, ClassVar

from gmaild.config import Config, schema
from gmaild.config.schema import Copies
from gmaild.config.secret_keys import SECRET
from gmaild.config.values import SqlName
from gmaild.delivery.postgres.connecting import FILE_OPTIONS, DatabaseUrl
from gmaild.model import Included


class Postgres(schema.Destination, kw_only=True):
    kind: ClassVar[str] = "database"
    copies: ClassVar[Copies] = "rows"
    judges_on_arrival: ClassVar[bool] = False
    has_exclusive_target: ClassVar[bool] = True
    url: Annotated[DatabaseUrl, SECRET]
    schema: SqlName = "gmaild"
    include: list[Included] = []
    full_text: bool = True

    @property
    def target(self) -> str:
        return f"{self.url.partition('?')[0].rpartition('@')[2]} {self.schema}"

    def check_against(self, config: Config) -> None:
        for other in config.destinations:
            if other.kind == self.kind and other.name != self.name and other.target == self.target:
                raise ValueError(f"{self.name} and {other.name} would write to one table. Give each its own schema")

    def check_from_api(self) -> None:
        options = self.url.options
        for name in FILE_OPTIONS.intersection(options):
            if options[name] != "system" or name != "sslrootcert":
                raise ValueError(f"url: only the config file may name a file, as {name} does.")
        if any(sign in self.url.host.lower() for sign in ("/", "%2f", " ")):
            raise ValueError("url: only the config file may name a socket on this machine. Give a host.")
