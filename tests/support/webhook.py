"""A receiver of webhooks, which answers as it is told."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.wait import wait_for

SILENCE = "silence"


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    time: float

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def events(self):
        return json.loads(self.body)["data"]

    def verified(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Gives the `answers` in turn, and then `usual`. Each is a status, a status with headers, or SILENCE."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.answers, self.usual = [], 204
        self.requests, self.accepted = [], []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def row_ids(self):
        return [event["key"]["id"] for request in self.accepted for event in request.events]

    def wait_for(self, count):
        wait_for(lambda: len(self.requests) >= count, f"{count} requests")


@contextmanager
def receiving(port=0):
    with Receiver(port) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, {name.lower(): text for name, text in self.headers.items()}, body, time.time())
        answer = receiver.answers.pop(0) if receiver.answers else receiver.usual
        receiver.requests.append(request)
        if answer == SILENCE:
            receiver.closing.wait()
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status < 300:
            receiver.accepted.append(request)
        self.send_response(status)
        for name, text in headers.items():
            self.send_header(name, text() if callable(text) else text)
        self.end_headers()

    def log_message(self, *_):
        pass
