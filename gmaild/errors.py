"""The errors that an operator reads. Each message names its cause and ends with its remedy."""

from gmaild.problems import Problem


class GmaildError(Exception):
    """Safe to print and to log: holds no mail and no secret."""

    exit_status = 1

    @property
    def problem(self) -> Problem:
        given = self.args[0]
        return given if isinstance(given, Problem) else Problem.of("said", said=str(self))


class ConfigError(GmaildError):
    exit_status = 2


class NotNow(GmaildError):
    """What was asked for is at odds with the state of a mailbox, a destination or a key."""
