"""Puts an agent's command line behind the HTTP runtime's contract (docs/runtimes.md).

    AGENT_SECRET=... python3 agent_service.py -- hermes chat --quiet --query {prompt}

The command runs here, unconfined and away from the task's files. It reaches those
by printing CALL lines, which longhaul runs under its own policy.
"""

import argparse
import hmac
import json
import os
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from typing import Any

Json = dict[str, Any]

REMEMBERED_ANSWERS = 1000
HOW_TO_CALL = """The workspace is on another machine, out of your own tools' reach.
To use one of the tools below, end your answer with lines of this form:
CALL {"name": "...", "arguments": {...}}
An answer with no such line is final."""


def chat(command: list[str], request: Json) -> Json:
    """One step. The state is the conversation so far, so nothing is kept here."""
    history: list[str] = list(request["state"] or [])
    for item in request["input"]:
        speaker = "User" if item["type"] == "message" else "Result of your call"
        history.append(f"{speaker}: {item['text']}")
    tools, context = json.dumps(request["tools"]), json.dumps(request["context"])
    preface = [request["system_prompt"], HOW_TO_CALL, tools, f"Context: {context}"]
    prompt = "\n\n".join(preface + history)
    try:
        run = subprocess.run(
            [prompt if word == "{prompt}" else word for word in command],
            input="" if "{prompt}" in command else prompt,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=15 * 60,
            check=False,
        )
        if run.returncode != 0:
            complaint = f"Exit code {run.returncode}. {run.stderr.strip()[-500:]}"
            return {"outcome": "failed", "messages": [" ".join(complaint.split())]}
        lines = run.stdout.strip().splitlines()
        calls = [json.loads(line[5:]) for line in lines if line.startswith("CALL ")]
    except subprocess.TimeoutExpired:
        return {"outcome": "failed", "messages": ["The command did not end."]}
    except (OSError, ValueError) as error:
        return {"outcome": "failed", "messages": [f"{type(error).__name__}: {error}"]}
    return {
        "outcome": "continue" if calls else "done",
        "messages": ["\n".join(line for line in lines if not line.startswith("CALL "))],
        "tool_calls": calls,
        "state": [*history, f"You: {run.stdout.strip()}"],
    }


def serve(port: int, secret: str, command: list[str]) -> None:
    pool, lock = ThreadPoolExecutor(), Lock()
    answers: dict[str, Future[Json]] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            given = self.headers.get("Authorization", "")
            if not hmac.compare_digest(given.encode(), f"Bearer {secret}".encode()):
                return self.answer(401, {"error": "The secret is wrong."})
            if self.path != "/v1/chat":
                return self.answer(404, {"error": "Only /v1/chat is served."})
            # A request that comes again after a crash joins the first one's run.
            key = self.headers["Idempotency-Key"]
            with lock:
                if key not in answers:
                    answers[key] = pool.submit(chat, command, json.loads(body))
                answer = answers[key]
                if len(answers) > REMEMBERED_ANSWERS:
                    del answers[next(iter(answers))]
            return self.answer(200, answer.result())

        def answer(self, status: int, body: Json) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            with suppress(ConnectionError):  # A daemon that is gone will ask again.
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serves a command line as an agent.")
    parser.add_argument("--port", type=int, default=8377)
    parser.add_argument("command", nargs="+", help="with no {prompt}, stdin gets it")
    options = parser.parse_args()
    if not os.environ.get("AGENT_SECRET"):
        parser.error("set AGENT_SECRET to the agent's `secret`")
    serve(options.port, os.environ["AGENT_SECRET"], options.command)
