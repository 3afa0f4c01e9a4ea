"""Tells one bad message, which is announced as unavailable, from every fetch failing, when mail must wait."""

from gmaild.google.errors import Rejected
from gmaild.problems import Problem
from gmaild.runtime.clock import MINUTE, Backoff, backoff
from gmaild.store.sync.fetches import ATTEMPTS_BEFORE_UNAVAILABLE, LONGEST_EARLY_RETRY, LONGEST_RETRY, Fetch

MESSAGES_THAT_MAKE_AN_OUTAGE = 3


class FetchRetries:
    def __init__(self) -> None:
        self._since_success: set[str] = set()
        self._alone: set[str] = set()  # these went on failing while other mail came
        self.outage = Backoff()
        self.is_refused = False
        self.has_succeeded = False

    def succeeded(self, message_id: str) -> bool:
        """True if that ends an outage."""
        self._alone |= self._since_success
        self._alone.discard(message_id)
        self._since_success.clear()
        self.has_succeeded, was_out = True, bool(self.outage.count)
        self.outage.clear()
        return was_out

    def failed(self, fetch: Fetch, error: Exception, problem: Problem, now: float) -> tuple[Fetch, float]:
        """The fetch with its attempts counted, and when to make the next."""
        attempts = fetch.attempts + 1
        if attempts <= ATTEMPTS_BEFORE_UNAVAILABLE and fetch.id not in self._alone:
            self._since_success.add(fetch.id)
            is_refused = isinstance(error, Rejected) and error.status == 403
            is_general = is_refused or len(self._since_success) >= MESSAGES_THAT_MAKE_AN_OUTAGE
            if is_general and (attempts == ATTEMPTS_BEFORE_UNAVAILABLE or self.outage.count):
                self.is_refused = is_refused
                self.outage.fail(problem, now, 5, LONGEST_EARLY_RETRY)
                return fetch, self.outage.until
        beyond = attempts - ATTEMPTS_BEFORE_UNAVAILABLE
        if beyond >= 0:
            self._alone.discard(fetch.id)
            self._since_success.discard(fetch.id)
        delay = (
            backoff(attempts, 1, LONGEST_EARLY_RETRY) if beyond < 0 else backoff(2 * beyond + 1, MINUTE, LONGEST_RETRY)
        )
        return fetch._replace(attempts=attempts), now + delay
