"""Writes a first config, with fresh secrets in files beside it."""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gmaild.admin.check import load
from gmaild.config.values import new_secret
from gmaild.errors import ConfigError
from gmaild.google.credentials import read_service_account
from gmaild.runtime import files

SYSTEM_STATE_FOLDER = "/var/lib/gmaild/"


@dataclass(frozen=True)
class Answers:
    mailboxes: list[str]
    account: Literal["workspace", "personal"]
    mode: Literal["pull", "push", "poll"]
    project: str | None = None
    project_number: int | None = None
    service_account_file: Path | None = None
    keyless_service_account: str | None = None
    push_url: str | None = None
    push_service_account: str | None = None
    webhook_url: str | None = None


def write(path: Path, answers: Answers) -> None:
    """Leaves nothing behind if the answers do not make a valid config."""
    fresh = {"api-token": secrets.token_urlsafe(32) + "\n"}
    if answers.webhook_url:
        fresh["webhook"] = new_secret() + "\n"
    if answers.service_account_file:
        read_service_account(answers.service_account_file)
        fresh["service-account.json"] = answers.service_account_file.read_text(encoding="utf-8-sig")
    folder = path.parent / "secrets"
    if (
        answers.service_account_file
        and answers.service_account_file.resolve() == (folder / "service-account.json").resolve()
    ):
        del fresh["service-account.json"]
    for existing in filter(Path.exists, [path, *(folder / name for name in fresh)]):
        raise ConfigError(f"{existing} is there already. Move it away, or give another --config.")
    path.parent.mkdir(parents=True, exist_ok=True)
    for name, text in fresh.items():
        files.write_private(folder / name, text)
    files.write_private(path, _render(answers, SYSTEM_STATE_FOLDER if path.absolute().is_relative_to("/etc") else ""))
    path.chmod(0o644)  # it holds no secret, and the service's own user must read it
    try:
        load(path)
    except ConfigError:
        for made in (path, *(folder / name for name in fresh)):
            made.unlink()
        raise


def _render(answers: Answers, state_folder: str) -> str:
    def line(key: str, value: object, comment: str = "") -> str:
        setting = f"{key} = {json.dumps(value, ensure_ascii=False)}" if value is not None else ""
        return setting and (f"{setting}  # {comment}\n" if comment else f"{setting}\n")

    notified = answers.mode != "poll"
    text = "# gmaild's config. docs/configuration.md has every key, and `gmaild check` tests this file.\n\n[google]\n"
    text += line("topic", f"projects/{answers.project}/topics/gmail" if notified else None, "`gmaild setup` creates it")
    text += line("project_number", answers.project_number)
    text += line("service_account_file", "secrets/service-account.json" if answers.service_account_file else None)
    text += line("keyless_service_account", answers.keyless_service_account)
    if answers.mode == "pull":
        text += "\n[pull]  # needs no public endpoint\n"
        text += line("subscription", f"projects/{answers.project}/subscriptions/gmaild")
    elif answers.mode == "push":
        text += "\n[push]\n" + line("listen", "127.0.0.1:8080", "for a TLS proxy to forward to")
        text += line("url", answers.push_url, "the public URL, which is also the token's audience")
        text += line("service_account", answers.push_service_account, "who Pub/Sub signs its pushes as")
    text += (
        "\n[api]\n" + line("listen", "127.0.0.1:8081", "the dashboard too") + line("token_file", "secrets/api-token")
    )
    text += "\n[store]\n" + line("path", f"{state_folder}gmaild.db")
    text += "\n[sync]\n" + line("labels", ["INBOX"], "[] is all mail but spam, trash and drafts")
    text += line("backfill", "30d", 'older mail to store without announcing it; or "none", or "all"')
    text += line("poll_interval", "5m" if notified else "30s", "a safety net" if notified else "how late mail can be")
    text += "\n[quota]\n" + line("discover", True, "find the rate that Gmail really allows each mailbox")
    for address in answers.mailboxes:
        text += "\n[[mailbox]]\n" + line("address", address)
        if answers.account == "personal":
            text += line("credentials_file", f"{state_folder}logins/{address.lower()}.json", "`gmaild login` writes it")
    if answers.webhook_url:
        text += "\n[[webhook]]\n" + line("name", "webhook") + line("url", answers.webhook_url)
        text += line("secret_file", "secrets/webhook", "the receiver verifies with this")

    return text
