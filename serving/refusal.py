"""The error that every part of the server raises when a request gets no answer."""

MAX_MESSAGE_CHARACTERS = 500  # a message may quote a part of the request


class Refusal(Exception):
    """`status` is the HTTP status, and `kind` is Perspective's name for the cause."""

    def __init__(self, status: int, message: str, kind: str = "INVALID_REQUEST") -> None:
        super().__init__(message.encode(errors="replace").decode()[:MAX_MESSAGE_CHARACTERS])
        self.status = status
        self.kind = kind
