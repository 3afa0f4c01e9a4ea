"""What a visitor can break by typing a word. All is mended a while after the last fault, or on `mend`."""

import asyncio
from collections.abc import Callable

from gmaild.demo.stage import Stage
from gmaild.simulator import traffic

HEALS_AFTER = 45
HELP = """Type a word and press Enter to break something, then watch gmaild notice and heal:
  drop     Gmail stops notifying for support@      revoke   access to sales@ is withdrawn
  expire   billing@'s cursor expires, with mail    down     the webhook receiver goes down
  mend     put everything right                    reject   the receiver refuses events: dead letters"""


class Mischief:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._support, self._billing, self._sales = stage.boxes[:3]
        self._timers: list[asyncio.TimerHandle] = []
        self._healing: asyncio.TimerHandle | None = None

    def do(self, word: str) -> str:
        actions: dict[str, Callable[[], str]] = {
            "drop": self._drop,
            "expire": self._expire,
            "revoke": self._revoke,
            "down": lambda: self._receiver(503, "The receiver is down. Its events wait, in order."),
            "reject": lambda: self._receiver(422, "The receiver refuses every event. Each becomes a dead letter."),
            "mend": self._mend,
        }
        return f"--- {actions[word]()}" if word in actions else HELP

    def _drop(self) -> str:
        self._support.drops_notifications = True
        for delay in range(4, HEALS_AFTER + 10, 6):
            self._later(
                delay, lambda: self._support.deliver(traffic.compose(self._support.address, self._stage.chance))
            )
        return self._for_a_while(
            "Notifications for support@ are dropped. Polling finds its mail, and raises the alarm."
        )

    def _expire(self) -> str:
        box, was_dropping = self._billing, self._billing.drops_notifications
        box.drops_notifications = True
        for _ in range(3):
            box.deliver(traffic.compose(box.address, self._stage.chance))
        box.expire_history()
        box.drops_notifications = was_dropping
        box.notify()
        return "Three messages reached billing@ in a gap that Gmail's history no longer has."

    def _revoke(self) -> str:
        self._sales.is_revoked = True
        self._sales.deliver(traffic.compose(self._sales.address, self._stage.chance))
        return self._for_a_while("Access to sales@ is withdrawn. Its mail waits in Gmail.")

    def _receiver(self, status: int, text: str) -> str:
        self._stage.receivers.program_status = status
        return self._for_a_while(text)

    def _for_a_while(self, text: str) -> str:
        if self._healing:
            self._healing.cancel()
        self._healing = self._later(HEALS_AFTER, lambda: print(f"--- {self._mend()}", flush=True))
        return f"{text} This ends in {HEALS_AFTER} s."

    def _later(self, delay: float, action: Callable[[], object]) -> asyncio.TimerHandle:
        self._timers.append(asyncio.get_running_loop().call_later(delay, action))
        return self._timers[-1]

    def _mend(self) -> str:
        while self._timers:
            self._timers.pop().cancel()
        self._support.drops_notifications = self._sales.is_revoked = False
        self._stage.receivers.program_status = 204
        self._support.notify()
        return "Everything works again. gmaild catches up at its next retry."
