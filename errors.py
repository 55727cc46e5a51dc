"""The error for a user's mistake. Commands print it and exit 2, without a traceback."""


class SixvotesError(ValueError):
    """Its message names the file, the row or id, the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to stand inside a message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
