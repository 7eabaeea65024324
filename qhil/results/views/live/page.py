"""Serves the latest frame to browsers on this computer. It serves nothing else, and takes no commands."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from qhil.results.views.live.frame import Frame
from qhil.support.commands import IS_WINDOWS, OUT_OF_REACH

_SCRIPT = """
const events = new EventSource("events"), lost = document.getElementById("lost");
let newest = 0;
events.onmessage = async (event) => {
  const [html, isLast] = JSON.parse(event.data), number = ++newest, next = document.createElement("main");
  if (isLast) events.close();
  lost.hidden = true;
  next.innerHTML = html;
  // Swapping only once the pictures are decoded keeps the page from flickering.
  if (!document.hidden) await Promise.allSettled([...next.querySelectorAll("img")].map((each) => each.decode()));
  if (number === newest) document.querySelector("main").replaceWith(next);
};
events.onerror = () => { lost.hidden = false; };
"""
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 75rem; margin: auto }
body { padding: 0 1.5rem; overflow-wrap: anywhere } img { max-width: 100%; vertical-align: top }
table { border-collapse: collapse; margin: .6rem 0; display: block; overflow-x: auto; overflow-wrap: normal }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #eaeef2 }
.simulated { background: #fef3c7; border: 1px solid #b45309; padding: .3rem 1rem }
.passed { color: #1a7f37; font-weight: 600 } .failed { color: #cf222e; font-weight: 600 }
"""
_PAGE = f"""<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>qhil live view</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>{_STYLE}</style></head><body>
<p id="lost" class="failed" hidden>The command that served this page has ended, so it shows nothing new.</p>
<main><p>Starting.</p></main><script>{_SCRIPT}</script></body></html>
""".encode()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; connect-src 'self'; "
    "img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
"""Any port will do, as ssh may forward another. A web site that points its own name at this computer is refused."""

_STALLED_S = 10
_PING_EVERY_S = 1.0
"""Only a write shows that a page was closed."""

_OPEN_BROWSER = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.stdin.read()))"


class Page:
    def __init__(self, port: int = 0) -> None:
        """It raises `OSError` if the port is taken. The address holds a secret, which keeps other users out."""
        self.folder = f"/{secrets.token_urlsafe(16)}/"
        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self._viewers = 0
        self._is_expecting_viewer = self._is_closed = False
        self.has_shown_last = threading.Event()
        self._server = _Server(self, port)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}{self.folder}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), name="qhil live page", daemon=True).start()

    def show(self, frame: Frame) -> None:
        with self._changed:
            self._frame = frame
            self._changed.notify_all()

    def is_open_somewhere(self) -> bool:
        return self._viewers > 0

    def open_browser(self) -> None:
        self._is_expecting_viewer = True
        threading.Thread(target=self._open_browser, name="qhil live browser", daemon=True).start()

    def wait_for_browser(self, most_s: float) -> None:
        """A brief run may be over before the browser has started."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_expecting_viewer, most_s)

    def close(self, within_s: float) -> None:
        """The open pages get the latest frame first, if they take it in time."""
        try:
            with self._changed:
                self._is_closed = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._viewers, within_s)
        finally:
            self._server.shutdown()
            self._server.server_close()

    def stream_to(self, write: Callable[[bytes], object]) -> None:
        """A viewer that is slow skips frames, and holds up no other."""
        self._count_viewer(+1)
        try:
            sent: Frame | None = None
            is_closed = False
            while not is_closed:
                with self._changed:
                    if self._frame is sent and not self._is_closed:
                        self._changed.wait(_PING_EVERY_S)
                    frame, is_closed = self._frame, self._is_closed
                write(b":\n\n" if frame is sent else f"data: {json.dumps(frame)}\n\n".encode())
                if (sent := frame) and sent.is_last:
                    return self.has_shown_last.set()
        finally:
            self._count_viewer(-1)

    def _count_viewer(self, change: int) -> None:
        with self._changed:
            self._viewers += change
            self._is_expecting_viewer = False
            self._changed.notify_all()

    def _open_browser(self) -> None:
        """It starts from another process, which may block. With no `TERM`, no text browser takes the terminal."""
        environment = {name: value for name, value in os.environ.items() if name != "TERM"}
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **OUT_OF_REACH}
        with suppress(OSError, subprocess.CalledProcessError):
            command = [sys.executable, "-I", "-c", _OPEN_BROWSER]
            subprocess.run(command, input=self.url, text=True, env=environment, check=True, **quiet)
            return
        self._count_viewer(0)


class _Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = not IS_WINDOWS  # There it would let two servers share the port.

    def __init__(self, page: Page, port: int) -> None:
        self.page = page
        super().__init__(("127.0.0.1", port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A page that is closed, or stalls, is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = _STALLED_S

    def do_GET(self) -> None:
        page = self.server.page
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self._is_at(page.folder):
            self._begin("text/html; charset=utf-8")
            self.wfile.write(_PAGE)
        elif self._is_at(f"{page.folder}events"):
            self._begin("text/event-stream")
            page.stream_to(self.wfile.write)
        else:
            self.send_error(HTTPStatus.NOT_FOUND, explain="Open the whole address that qhil printed")

    def _is_at(self, path: str) -> bool:
        return secrets.compare_digest(self.path.encode(), path.encode())

    def _begin(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in {"Content-Type": content_type, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
