"""The one error that users are meant to read."""


class CovisitError(Exception):
    """A fault in the input, settings or set-up. Its message names the cause and the fix; a retry will not help."""
