"""Servers on loopback that stand in for download hosts and for the Hub."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

TOKEN = "hf_standInToken"


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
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


def commit_id(files):
    return hashlib.sha1(b"\0".join(name.encode() + b"\0" + files[name] for name in sorted(files))).hexdigest()


@dataclass
class HubState:
    """`repositories` maps NAME, or NAME@BRANCH, to {file: bytes}."""

    repositories: dict
    private: set = field(default_factory=set)
    commits_to_fail: dict = field(default_factory=dict)  # how many, by repository
    refusals: dict = field(default_factory=dict)  # by repository: a status and headers, for every request
    large_files: dict = field(default_factory=dict)  # by hash, uploaded ahead of their commit

    def files(self, name, revision):
        branches = {
            key.partition("@")[2] or "main": own for key, own in self.repositories.items() if key.split("@")[0] == name
        }
        return (
            branches.get(revision)
            if revision in branches
            else {commit_id(x): x for x in branches.values()}.get(revision)
        )


class _Hub(Quiet):
    state: HubState

    def do_GET(self):
        path = urlparse(self.path).path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.address = f"http://{self.headers['Host']}"
        self.signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        name, rest = re.fullmatch(r"(?:/api)?(?:/models|/datasets)?/([^/]*/?[^/]*?)(?:\.git)?(/.*|)", path).groups()
        action, revision, file = [*rest.split("/", 3)[1:], "", "", ""][:3]
        if refusal := next((own for key, own in self.state.refusals.items() if key in path), None):
            self.reply(b"", refusal[0], **refusal[1])
        elif self.command == "PUT":
            self.state.large_files[path[1:]] = self.body
            self.reply(b"")
        elif name == "validate-yaml":
            self.reply({})
        elif name == "repos/create" or action in ("auth-check", "branch", "preupload", "info", "commit"):
            self.write(name, action, revision) if self.signed_in else self.reply({"error": "Invalid token"}, 401)
        elif name not in self.state.repositories or (name in self.state.private and not self.signed_in):
            self.reply(b"", 404, X_Error_Code="RepoNotFound")
        elif (files := self.state.files(name, revision or "main")) is None:
            self.reply(b"", 404, X_Error_Code="RevisionNotFound")
        else:
            self.read(name, action, file, files)

    do_HEAD = do_POST = do_PUT = do_GET

    def read(self, name, action, file, files):
        commit = commit_id(files)
        if action == "resolve" and file in files:
            self.reply(files[file], X_Repo_Commit=commit, ETag=hashlib.sha256(files[file]).hexdigest())
        elif action in ("tree", "paths-info") and not file:
            self.reply([{"type": "file", "path": own, "size": len(x), "oid": commit} for own, x in files.items()])
        elif action in ("", "revision"):
            siblings = [{"rfilename": own} for own in files]
            self.reply({"id": name, "sha": commit, "siblings": siblings, "private": name in self.state.private})
        else:
            self.reply(b"", 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    def write(self, name, action, revision):
        state = self.state
        if action == "commit":
            self.commit(name, state.files(name, revision))
            return
        asked = json.loads(self.body or "{}")
        if name == "repos/create":
            name = f"{asked['organization']}/{asked['name']}"
            if name not in state.repositories and (asked.get("private") or asked.get("visibility") == "private"):
                state.private.add(name)
            state.repositories.setdefault(name, {})
            self.reply({"url": f"{self.address}/{name}"})
        elif action == "preupload":
            modes = {
                one["path"]: "lfs" if re.search("safetensors|onnx", one["path"]) else "regular"
                for one in asked["files"]
            }
            self.reply(
                {"files": [{"path": own, "uploadMode": mode, "shouldIgnore": False} for own, mode in modes.items()]}
            )
        elif action == "info":
            objects = [
                one | {"actions": {"upload": {"href": f"{self.address}/{one['oid']}"}}} for one in asked["objects"]
            ]
            self.reply({"transfer": "basic", "objects": objects})
        else:
            if action == "branch":
                state.repositories.setdefault(f"{name}@{revision}", dict(state.repositories[name]))
            self.reply({})

    def commit(self, name, files):
        if self.state.commits_to_fail.get(name):
            self.state.commits_to_fail[name] -= 1
            self.reply({"error": "Internal error"}, 500)
            return
        for line in map(json.loads, self.body.splitlines()):
            kind, entry = line["key"], line["value"]
            if kind == "deletedFile":
                del files[entry["path"]]
            elif kind != "header":
                files[entry["path"]] = (
                    base64.b64decode(entry["content"]) if kind == "file" else self.state.large_files[entry["oid"]]
                )
        self.reply({"commitUrl": f"{self.address}/{name}/commit/{commit_id(files)}", "commitOid": commit_id(files)})


@contextmanager
def hub(state, home):
    """Serve a `HubState`, or just its repositories. Yields the environment that points a client at it."""
    handler = type("Hub", (_Hub,), {"state": state if isinstance(state, HubState) else HubState(state)})
    with loopback_server(handler) as address:
        yield {
            "HF_ENDPOINT": address,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
        }
