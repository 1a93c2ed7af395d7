"""A model hub on loopback, which answers as much as huggingface_hub asks to upload and download small files."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

TOKEN = "made-up-for-the-tests"


class Hub(ThreadingHTTPServer):
    """`repos` has the files of each repository by path. Only `TOKEN` may write, and only as the user `student`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.messages, self.private = {}, [], set()
        self.unavailable = set()  # Files whose download gets a 503.
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def variables(self, home):
        """For a process that is to know no other hub and no other token."""
        off = ("TELEMETRY", "XET", "PROGRESS_BARS", "UPDATE_CHECK")
        own = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN, "NO_PROXY": "127.0.0.1"}
        return own | {f"HF_HUB_DISABLE_{name}": "1" for name in off}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/[^/]+/?(.*))?", path)
        if not match or match[1] not in self.server.repos:
            return self.answer({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        files = self.server.repos[match[1]]
        commit = digest(repr(files).encode())
        if match[3] in self.server.unavailable:
            return self.answer({"error": "Service unavailable"}, 503)
        if match[2] == "resolve":
            return self.answer(files[match[3]], headers={"X-Repo-Commit": commit, "ETag": digest(files[match[3]])})
        if match[2] == "tree":
            return self.answer(
                [{"type": "file", "path": p, "size": len(c), "oid": digest(c)} for p, c in files.items()]
            )
        siblings, private = [{"rfilename": name} for name in files], match[1] in self.server.private
        return self.answer({"id": match[1], "sha": commit, "siblings": siblings, "private": private})

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            return self.validate(json.loads(body)["content"])
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.answer({"error": "Invalid token"}, 401)
        if self.path == "/api/repos/create":
            return self.create(json.loads(body))
        repo, action = re.match(r"/api/models/([^/]+/[^/]+)/(\w+)", self.path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.answer({"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in files]})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "header":
                self.server.messages.append(line["value"]["summary"])
            elif line["key"] == "file":
                self.server.repos[repo][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            else:
                del self.server.repos[repo][line["value"]["path"]]
        return self.answer({"commitUrl": f"{self.server.url}/{repo}/commit/{digest(body)}", "commitOid": digest(body)})

    def validate(self, card):
        """The pattern is the one that the real Hub quotes when it refuses a card."""
        models = yaml.safe_load(card.split("---\n")[1]).get("model-index", [])
        types = [result["dataset"]["type"] for model in models for result in model["results"]]
        wrong = [text for text in types if not re.fullmatch(r"([\w-]+/)?[\w.-]+", text, re.ASCII)]
        errors = [{"message": f"{text} fails to match the required pattern"} for text in wrong]
        return self.answer({"errors": errors}, 400 if errors else 200)

    def create(self, request):
        if request["organization"] != "student":
            return self.answer({"error": "You have no rights in this namespace"}, 403)
        repo = f"student/{request['name']}"
        if repo not in self.server.repos and (request.get("private") or request.get("visibility") == "private"):
            self.server.private.add(repo)
        self.server.repos.setdefault(repo, {})
        return self.answer({"url": f"{self.server.url}/{repo}"})

    def answer(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


def digest(content):
    return hashlib.sha1(content).hexdigest()
