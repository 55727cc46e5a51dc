"""A request that gets no answer, in the words that its client expects."""

from fastapi.responses import JSONResponse

PERSPECTIVE = "/v1alpha1/comments:"
_STATUSES = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}


class Refusal(Exception):
    def __init__(self, status: int, message: str, kind: str = "INVALID_REQUEST") -> None:
        """`kind` is Perspective's name for the cause."""
        super().__init__(message.encode(errors="replace").decode()[:500])
        self.status, self.kind = status, kind

    def response(self, path: str) -> JSONResponse:
        headers = {"Retry-After": "1"} if self.status == 429 else {}
        if not path.startswith(PERSPECTIVE):
            return JSONResponse({"error": str(self)}, self.status, headers)
        code = self.status if self.status in _STATUSES else 400
        details = [{"@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error", "errorType": self.kind}]
        error = {"code": code, "message": str(self), "status": _STATUSES.get(code, "INVALID_ARGUMENT")}
        return JSONResponse({"error": error | ({"details": details} if code == 400 else {})}, code, headers)
