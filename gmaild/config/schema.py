"""Every table and key of the config file, with its default and the rules that tie keys together."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, ClassVar, Literal, Self, cast

from msgspec import Meta, Struct, defstruct, field
from yarl import URL

from gmaild.config.business_hours import Reminder
from gmaild.config.secret_keys import SECRET
from gmaild.config.values import (
    Domain,
    Duration,
    Email,
    Interval,
    Lifetime,
    Listen,
    Lookback,
    Name,
    Selector,
    Subscription,
    Tag,
    Token,
    Topic,
    Url,
    is_loopback,
)
from gmaild.runtime.clock import DAY, HOUR, MINUTE, NEVER

Units = Annotated[int, Meta(ge=200)]  # any less, and a watch or a backfilled message would never fit
Cost = Annotated[int, Meta(ge=1, le=1000)]
Copies = Literal["files", "rows"] | None
NOT_EMPTY = Meta(min_length=1)
GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"


class Endpoints(Struct, kw_only=True):
    gmail: Url = Url("https://gmail.googleapis.com")
    pubsub: Url = Url("https://pubsub.googleapis.com")
    token: Url = Url(GOOGLE_TOKEN_URL)
    jwks: Url = Url("https://www.googleapis.com/oauth2/v3/certs")
    consent: Url = Url("https://accounts.google.com/o/oauth2/v2/auth")
    revoke: Url = Url("https://oauth2.googleapis.com/revoke")
    directory: Url = Url("https://admin.googleapis.com")
    iam: Url = Url("https://iamcredentials.googleapis.com")
    metadata: Url = Url("http://metadata.google.internal")

    def __post_init__(self) -> None:
        for root in ("gmail", "pubsub", "directory", "iam", "metadata"):
            setattr(self, root, getattr(self, root).rstrip("/"))


class Google(Struct, kw_only=True):
    topic: Topic | None = None
    project_number: Annotated[int, Meta(ge=1)] | None = None
    service_account_file: Path | None = None
    keyless_service_account: Email | None = None
    endpoints: Endpoints = field(default_factory=Endpoints)

    def __post_init__(self) -> None:
        if self.service_account_file and self.keyless_service_account:
            raise ValueError("set service_account_file or keyless_service_account, not both")

    @property
    def has_service_account(self) -> bool:
        return bool(self.service_account_file or self.keyless_service_account)


class Listener(Struct, kw_only=True):
    certificate_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("set both certificate_file and key_file, or neither when a proxy handles TLS")


class Push(Listener, kw_only=True):
    listen: Listen = Listen("127.0.0.1:8080")
    url: Url
    service_account: Email
    extra_audiences: list[str] = []
    subscription: Subscription | None = None


class Connect(Listener, kw_only=True):
    url: Url
    listen: Listen = Listen("127.0.0.1:8082")
    client_file: Path
    name: Annotated[str, Meta(min_length=1, max_length=100)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.url = Url(self.url.rstrip("/"))
        url = URL(self.url)
        if url.scheme != "https" and not is_loopback(url.host or ""):
            raise ValueError("url must begin with https://, unless it is on loopback")
        if url.query_string or url.fragment:
            raise ValueError("url may have a path, and nothing after it")


class Network(Struct, kw_only=True):
    proxy: Annotated[Url | None, SECRET] = None
    no_proxy: list[str] | None = None
    ca_file: Path | None = None


class Pull(Struct, kw_only=True):
    subscription: Subscription


RESERVED_KEY_NAMES = ("main", "link", "config", "restore")  # of those who act without an API key


class ApiKey(Struct, kw_only=True):
    name: Name
    token: Annotated[Token, SECRET]
    mailboxes: Annotated[list[Selector], NOT_EMPTY]
    query: str = ""

    def __post_init__(self) -> None:
        if self.name in RESERVED_KEY_NAMES:
            raise ValueError(f'the audit log uses the name "{self.name}" itself: rename the key')
        self.mailboxes = [address.lower() for address in self.mailboxes]


class Api(Listener, kw_only=True):
    listen: Listen = Listen("127.0.0.1:8081")
    token: Annotated[Token | None, SECRET] = None
    key: list[ApiKey] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        tokens = [self.token, *(key.token for key in self.key)]
        if len(set(tokens)) < len(tokens):
            raise ValueError("two keys have the same token: give each its own")


class Store(Struct, kw_only=True):
    path: Path
    keep_mail: Lifetime = Lifetime(NEVER)
    keep_events: Lifetime = Lifetime(7 * DAY)
    keep_deleted: Lifetime | None = None
    keep_audit: Lifetime = Lifetime(90 * DAY)
    key_file: Path | None = None


class Sync(Struct, kw_only=True):
    labels: list[str] = field(default_factory=lambda: ["INBOX"])
    content: Literal["full", "headers"] = "full"
    backfill: Lookback = Lookback(30 * DAY)
    poll_interval: Duration = Duration(5 * MINUTE)
    renew_interval: Duration = Duration(DAY)
    sweep_interval: Interval = Interval(HOUR)
    own_domains: list[Domain] = []
    never_store: str = ""
    read_attachments: bool = True
    narrow_watch: bool = False
    take_over_watch: bool = False


class Costs(Struct, kw_only=True):
    watch: Cost = 100
    stop: Cost = 50
    profile: Cost = 1
    labels: Cost = 1
    history: Cost = 2
    list: Cost = 5
    get_metadata: Cost = 20
    get_raw: Cost = 60


class Quota(Struct, kw_only=True):
    mailbox_per_minute: Units = 6000
    project_per_minute: Units = 1_200_000
    project_per_day: Units = 80_000_000
    discover: bool = False
    costs: Costs = field(default_factory=Costs)


class Log(Struct, kw_only=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Shard(Struct, kw_only=True):
    index: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=1, le=1000)]

    def __post_init__(self) -> None:
        if self.index >= self.count:
            raise ValueError(f"index must be from 0 to {self.count - 1}")

    def __str__(self) -> str:
        return f"shard {self.index} of {self.count}"

    def owner_of(self, address: str) -> int:
        """Rendezvous hashing: a change of count moves only the mailboxes that must move."""
        return max(range(self.count), key=lambda index: hashlib.sha256(f"{index} {address}".encode()).digest())


class Overrides(Struct, kw_only=True):
    labels: list[str] | None = None
    content: Literal["full", "headers"] | None = None
    backfill: Lookback | None = None
    tags: list[Tag] = []
    never_store: str = ""


class Mailbox(Overrides, kw_only=True):
    address: Email
    credentials_file: Path | None = None

    def __post_init__(self) -> None:
        self.address = self.address.lower()


class Directory(Overrides, kw_only=True):
    admin: Email
    domain: Annotated[str, NOT_EMPTY] | None = None
    org_unit: Annotated[str, NOT_EMPTY] | None = None
    group: Email | None = None
    exclude: list[str] = []
    refresh_interval: Duration = Duration(HOUR)

    def __post_init__(self) -> None:
        if [self.domain, self.org_unit, self.group].count(None) != 2:
            raise ValueError("set exactly one of domain, org_unit and group")

    @property
    def name(self) -> str:
        return str(self.domain or self.org_unit or self.group).lower()


class Destination(Struct, kw_only=True):
    """What every kind has. The kinds themselves are in delivery/kinds/."""

    kind: ClassVar[str]
    copies: ClassVar[Copies] = None  # of mail, which gmaild can delete again
    judges_on_arrival: ClassVar[bool] = True  # otherwise it is sent no events, and follows the stored mail
    has_exclusive_target: ClassVar[bool] = False
    name: Name
    mailboxes: Annotated[list[Selector], NOT_EMPTY] | None = None
    query: str = ""

    def __post_init__(self) -> None:
        self.mailboxes = self.mailboxes and [address.lower() for address in self.mailboxes]

    @property
    def in_full(self) -> Self:
        """Returns the table with all that it takes from elsewhere filled in."""
        return self

    @property
    def target(self) -> str:
        """Where it sends to."""
        raise NotImplementedError

    @property
    def event_types(self) -> list[str] | None:
        """None means that it is sent each mail once."""
        return []

    @property
    def sends_once(self) -> bool:
        return False

    @property
    def needs_content(self) -> bool:
        return True

    @property
    def remembers(self) -> bool:
        return False

    @property
    def reminder(self) -> Reminder | None:
        return None

    def check_against(self, config: "Config") -> None:
        """Raises ValueError if the rest of the config does not allow this table."""

    def check_offline(self, network: Network) -> None:
        """Raises ConfigError if no sender can be made of it."""

    def warnings(self) -> list[str]:
        """What is allowed in the config file, and probably not meant."""
        return []

    def check_from_api(self) -> None:
        """Raises ValueError for what only the config file may ask."""

    @classmethod
    def generated_secrets(cls, given: Mapping[str, Any]) -> dict[str, str]:
        """What gmaild fills in, and shows once, when the API is given this table."""
        return {}

    def is_secret_in_file(self, key: str) -> bool:
        """Whether writing this secret key out makes the config file itself a secret."""
        return True


class Config(Struct, kw_only=True):
    """`with_kinds` adds a list of tables for each kind of destination."""

    kinds: ClassVar[Mapping[str, type[Destination]]] = {}

    google: Google = field(default_factory=Google)
    push: Push | None = None
    pull: Pull | None = None
    connect: Connect | None = None
    network: Network = field(default_factory=Network)
    api: Api = field(default_factory=Api)
    store: Store
    sync: Sync = field(default_factory=Sync)
    quota: Quota = field(default_factory=Quota)
    log: Log = field(default_factory=Log)
    shard: Shard | None = None
    mailbox: list[Mailbox] = []
    directory: list[Directory] = []

    def __post_init__(self) -> None:
        if (self.push or self.pull) and not self.google.topic:
            raise ValueError('google.topic is missing: [push] and [pull] need one, as "projects/acme/topics/gmail"')
        if self.push and self.shard:
            raise ValueError("[shard] works with [pull] only: replace [push]")
        if (user := self._service_account_user()) and not self.google.has_service_account:
            raise ValueError(f"google.service_account_file is missing: {user}")
        for destination in self.destinations:
            destination.check_against(self)
        _refuse_repeats("mailbox.address", (mailbox.address for mailbox in self.mailbox))
        _refuse_repeats("the directory", (directory.name for directory in self.directory))
        _refuse_repeats("the destination name", (destination.name for destination in self.destinations))

    def _service_account_user(self) -> str | None:
        for table, used in {"[pull]": self.pull, "[[directory]]": self.directory}.items():
            if used:
                return f"{table} needs it, or google.keyless_service_account on a Google VM"
        delegated = next((mailbox.address for mailbox in self.mailbox if not mailbox.credentials_file), None)
        return delegated and f"set it to reach {delegated} by delegation, or give that mailbox a credentials_file"

    @property
    def destinations(self) -> list[Destination]:
        return [table for kind in self.kinds for table in getattr(self, kind)]

    @property
    def topic(self) -> str | None:
        """The topic that this daemon's watches name. None means polling only."""
        return self._for_shard(self.google.topic) if self.google.topic and (self.push or self.pull) else None

    @property
    def pull_subscription(self) -> str | None:
        return self._for_shard(self.pull.subscription) if self.pull else None

    @property
    def token_path(self) -> Path:
        """Where the API token is kept when the config sets none."""
        return self.store.path.with_name("api-token")

    @property
    def key_path(self) -> Path:
        """Where the key is kept that encrypts the secrets in the database."""
        return self.store.key_file or self.store.path.with_name("secret-key")

    def _for_shard(self, name: str) -> str:
        return f"{name}-{self.shard.index}" if self.shard else name

    def owns(self, address: str) -> bool:
        return self.shard is None or self.shard.owner_of(address) == self.shard.index

    def no_such_mailbox(self, address: str) -> str:
        if self.shard and not self.owns(address):
            return f"there is no mailbox {address!r} in {self.shard}. Try --shard {self.shard.owner_of(address)}."
        return f"there is no mailbox {address!r}. `gmaild status` lists them."


@cache
def with_kinds(*kinds: type[Destination]) -> type[Config]:
    tables: list[Any] = [(kind.kind, GenericAlias(list, kind), []) for kind in kinds]
    namespace = {"kinds": {kind.kind: kind for kind in kinds}}
    return cast(type[Config], defstruct("Config", tables, bases=(Config,), namespace=namespace, kw_only=True))


def _refuse_repeats(what: str, values: Iterable[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f'{what} "{value}" appears {count} times: keep one')
