"""The error that is meant for people."""


class BursarError(Exception):
    """A failure whose message names the cause, and is shown as it is, with no traceback."""
