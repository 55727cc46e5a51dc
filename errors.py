"""The error for a user's mistake. Commands print it and exit 2, without a traceback."""


class SixvotesError(ValueError):
    """Its message names the file, the row or id, the cause and the remedy."""
