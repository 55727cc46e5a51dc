"""Servers on loopback that stand in for download hosts and for the Hub."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

COMMIT = "a" * 40


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextmanager
def loopback_server(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def hub(repositories, home):
    """Serve {repository: {file: bytes}} read-only. Yields the environment that points a client at it."""

    class Hub(Quiet):
        def do_GET(self):
            path = urlparse(self.path).path
            repository, rest = re.fullmatch(r"(?:/api)?(?:/models|/datasets)?/([^/]*/?[^/]*)(.*)", path).groups()
            files = repositories.get(repository)
            if files is None:
                self.reply(b"", 404, X_Error_Code="RepoNotFound")
            elif rest.startswith("/resolve/") and (body := files.get(rest.split("/", 3)[3])):
                self.reply(body, X_Repo_Commit=COMMIT, ETag=hashlib.sha256(body).hexdigest())
            elif re.fullmatch(r"/(tree|paths-info)/\w+", rest):
                listing = [{"type": "file", "path": name, "size": len(x), "oid": COMMIT} for name, x in files.items()]
                self.reply(json.dumps(listing).encode())
            elif re.fullmatch(r"(/revision/\w+)?", rest):
                siblings = [{"rfilename": name} for name in files]
                self.reply(json.dumps({"id": repository, "sha": COMMIT, "siblings": siblings}).encode())
            else:
                self.reply(b"", 404, X_Error_Code="EntryNotFound", X_Repo_Commit=COMMIT)

        do_HEAD = do_POST = do_GET

    with loopback_server(Hub) as address:
        yield {"HF_ENDPOINT": address, "HF_HOME": str(home), "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
