"""init, login, setup and doctor."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from gmaild.cli.common import (
    FILE,
    LOCAL_CONFIG,
    SYSTEM_CONFIG,
    ConfigFile,
    Seconds,
    echo_json,
    json_option,
    with_config,
)
from gmaild.errors import ConfigError, GmaildError

_COLOURS = {"ok": "green", "created": "green", "repaired": "green", "failed": "red"}
credentials_option = click.option(
    "--credentials",
    type=FILE,
    help="A service account file or gcloud's credentials, with rights over Pub/Sub. Default: the daemon's own.",
)


def _mark(word: str) -> str:
    return click.style(f"{word:<8}", fg=_COLOURS.get(word, "yellow"))


@click.command(
    epilog="Example: gmaild init --mailbox help@acme.com --service-account-file key.json --project-number 1234"
)
@click.option("--config", "path", type=FILE, default=LOCAL_CONFIG, envvar="GMAILD_CONFIG", help="Where to write it.")
@click.option("--mailbox", "mailboxes", multiple=True, help="An address to sync. Repeat it for more.")
@click.option(
    "--account",
    type=click.Choice(["workspace", "personal"]),
    help="How mailboxes are reached: by domain-wide delegation, or by a login for each.",
)
@click.option("--mode", type=click.Choice(["pull", "push", "poll"]), help="How changes are noticed. Default: pull.")
@click.option(
    "--service-account-file", type=FILE, help="The JSON file of the service account. It is copied beside the config."
)
@click.option(
    "--keyless-service-account", help="On a Google VM, which needs no such file: the address of its service account."
)
@click.option("--project", help="The Google Cloud project's id. Default: the service account's.")
@click.option("--project-number", type=click.IntRange(1), help="That project's number.")
@click.option("--push-url", help="For push: the public HTTPS URL.")
@click.option("--push-service-account", help="For push: the service account that signs. Default: gmaild-push.")
@click.option("--webhook-url", help="Where to send new mail.")
def init(path: Path, mailboxes: tuple[str, ...], **given: Any) -> None:
    """Write a config with fresh secrets. Asks for what no flag gives."""
    from gmaild.admin import starter
    from gmaild.google.credentials import read_service_account

    is_interactive = not mailboxes or sys.stdin.isatty()

    def ask(name: str, question: str, default: Any = None, kind: Any = str) -> Any:
        if given.get(name) is None:
            if not is_interactive and default is None:
                raise click.UsageError(f"--{name.replace('_', '-')} is needed.")
            given[name] = (
                click.prompt(question, default, type=kind, show_default=bool(default)) if is_interactive else default
            )
        return given[name]

    typed = mailboxes or [click.prompt("Addresses to sync, with commas between")]
    addresses = " ".join(typed).replace(",", " ").replace(";", " ").split()
    is_personal = any(address.lower().endswith(("@gmail.com", "@googlemail.com")) for address in addresses)
    ask(
        "account",
        "Kind of account",
        "personal" if is_personal else "workspace",
        click.Choice(["workspace", "personal"]),
    )
    mode = ask(
        "mode", "How to notice changes (pull needs no public endpoint)", "pull", click.Choice(["pull", "push", "poll"])
    )
    if (given["account"] == "workspace" or mode == "pull") and not given["keyless_service_account"]:
        answer = str(
            ask("service_account_file", "The service account's key file (or its address, for keyless on a Google VM)")
        )
        is_address = answer.endswith(".gserviceaccount.com")
        given |= (
            {"service_account_file": None, "keyless_service_account": answer}
            if is_address
            else {"service_account_file": Path(answer).expanduser()}
        )
    key = given["service_account_file"] and read_service_account(given["service_account_file"])
    if mode != "poll":
        account = key.client_email if key else given["keyless_service_account"]
        ask(
            "project",
            "Project id",
            (key and key.project_id) or (account and account.partition("@")[2].partition(".")[0]),
        )
        given["project_number"] = ask("project_number", "Project number (on the console's welcome page)", None, int)
        if mode == "push":
            ask("push_url", "The public HTTPS URL for pushes")
            # Not the daemon's own: whoever may sign as that one can read every delegated mailbox.
            signer = f"gmaild-push@{given['project']}.iam.gserviceaccount.com"
            ask("push_service_account", "The service account that signs pushes", signer)
    given["webhook_url"] = ask("webhook_url", "A webhook URL for new mail (Enter for none)", "") or None
    starter.write(path, starter.Answers(addresses, **given))
    click.echo(f"Wrote {path}, with its secrets in {path.parent / 'secrets'}. Next:")
    for step in _next_steps(path, addresses if given["account"] == "personal" else [], mode != "poll"):
        click.echo(f"  {step}")


def _next_steps(path: Path, logins: list[str], uses_pubsub: bool) -> list[str]:
    where = "" if path in (LOCAL_CONFIG, SYSTEM_CONFIG) else f" --config {shlex.quote(str(path))}"
    steps = [f"gmaild login {address} --client CLIENT.json{where}" for address in logins]
    if uses_pubsub:
        steps.append(f"gmaild setup --credentials ADMIN.json{where}  # or --print-gcloud")
    start = "systemctl enable --now gmaild" if path == SYSTEM_CONFIG else f"gmaild run{where}"
    return [*steps, start, f"gmaild doctor{where}"]


@click.command(epilog="Example: gmaild login someone@gmail.com --client client_secret.json")
@click.argument("address")
@click.option("--client", type=FILE, help="The Desktop OAuth client's JSON. Default: the one of the last login.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The local port that Google redirects to. Set it to forward it with ssh -L. Default: any.",
)
@with_config
async def login(file: ConfigFile, address: str, client: Path | None, port: int) -> None:
    """Get one mailbox's consent, and save its credentials_file."""
    from gmaild.admin import api_client
    from gmaild.admin.login import log_in
    from gmaild.google import credentials
    from gmaild.google.client import Google
    from gmaild.runtime.clock import Clock

    config, address = file.load(), address.lower()
    path = next((mailbox.credentials_file for mailbox in config.mailbox if mailbox.address == address), None)
    if path is None:
        raise ConfigError(f'{file.path}: add a [[mailbox]] with address = "{address}" and a credentials_file first.')
    if not client and not path.exists():
        raise ConfigError("a first login needs --client: the JSON of an OAuth client of type Desktop app.")
    app = credentials.read_oauth_client(client) if client else credentials.read_user_grant(path)

    def show(url: str) -> None:
        click.echo(f"Open this page, on any machine, and sign in as {address}:\n\n{url}\n")
        click.echo(
            "If the browser then says that it cannot reach 127.0.0.1, paste the address from its address bar here."
        )
        if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            click.launch(url)

    async with Google(config, Clock()) as google, api_client.connect(config) as daemon:
        await log_in(google, address, app, path, port, show)
        click.echo(f"Saved {path}.")
        try:
            await daemon.post(api_client.route("reload"))
            click.echo("The running daemon has picked it up.")
        except api_client.DaemonDown:
            pass
        except GmaildError as error:
            click.echo(f"The running daemon could not reload: {error}", err=True)


@click.command(epilog="Example: gmaild setup --credentials ~/.config/gcloud/application_default_credentials.json")
@credentials_option
@click.option("--dry-run", is_flag=True, help="Show what would change.")
@click.option("--print-gcloud", is_flag=True, help="Print gcloud commands that create it all, and call nothing.")
@with_config
async def setup(file: ConfigFile, credentials: Path | None, dry_run: bool, print_gcloud: bool) -> None:
    """Create or repair the Pub/Sub topics, subscriptions and grants."""
    from gmaild.admin import setup as provisioning
    from gmaild.google.client import Google
    from gmaild.runtime.clock import Clock

    config, has_failed = file.load(), False
    if print_gcloud:
        click.echo("\n".join(shlex.join(need.gcloud()) for need in provisioning.needs_of_every_shard(config)))
        if config.topic and not config.google.project_number:
            click.echo(f"warning: {provisioning.NO_PROJECT_NUMBER}", err=True)
        return
    async with Google(config, Clock()) as google:
        async for step in provisioning.run(config, google.pubsub_admin(credentials), dry_run):
            click.echo(_mark(step.outcome) + step.text)
            has_failed |= step.outcome == "failed"
    if has_failed:
        raise GmaildError("the set-up is not complete. Mend what failed, and run it again.")


@click.command(epilog="Example: gmaild doctor --json")
@credentials_option
@click.option("--wait", type=Seconds(), default="20s", show_default=True, help="How long the round trip may take.")
@json_option
@with_config
async def doctor(file: ConfigFile, credentials: Path | None, wait: float, as_json: bool) -> None:
    """Check each step from Gmail to the daemon, and say how to fix it."""
    import msgspec

    from gmaild.admin.doctor import examine

    findings = []
    async for finding in examine(file.path, file.shard, credentials, min(wait, 120)):
        findings.append(finding)
        if not as_json:
            click.echo(f"{_mark(finding.status)}{finding.check:<19}{finding.detail}")
            if finding.fix and finding.fix not in (earlier.fix for earlier in findings[:-1]):
                click.echo(f"{'':<8}{'fix:':<19}{finding.fix}")
    has_failed = any(finding.status == "failed" for finding in findings)
    if as_json:
        echo_json({"ok": not has_failed, "checks": msgspec.to_builtins(findings)})
    if has_failed:
        sys.exit(1)


COMMANDS = [init, login, setup, doctor]
