"""The errors that an operator reads. Each message names its cause and ends with its remedy."""


class GmaildError(Exception):
    """Safe to print and to log: holds no mail and no secret."""

    exit_status = 1


class ConfigError(GmaildError):
    exit_status = 2
