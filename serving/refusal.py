"""The error that every part of the server raises when a request gets no answer."""

MAX_MESSAGE_CHARACTERS = 500


class Refusal(Exception):
    """A reply that is an error. `gate.error_response` sends it in the form that the route's clients expect.

    Args:
        status: The HTTP status.
        message: The text that the client gets.
        error_type: The name of the cause in Google's Perspective API, such as COMMENT_TOO_LONG. It is sent only on the
            routes that imitate that API.
    """

    def __init__(self, status: int, message: str, error_type: str = "INVALID_REQUEST") -> None:
        # A message may quote the request, such as the name of an unknown field. That can be very long, or hold half an
        # emoji, which could not be encoded in the reply. So the message is cut, and such a half becomes a `?`.
        super().__init__(message.encode(errors="replace").decode()[:MAX_MESSAGE_CHARACTERS])
        self.status = status
        self.error_type = error_type
