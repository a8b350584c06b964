"""An HTTP server and an MLLP listener, which keep what they are sent and answer as they are told."""

import asyncio
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import hl7
from hl7.mllp import start_hl7_server

from tests.peers.network import free_port


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class HttpListener:
    """`answer` is given each request, and returns a status, a body and headers; or None, to hang up."""

    def __init__(self, tls=None):
        self.port, self.received, self.answer = free_port(), [], lambda request: (200, b"", {})
        self.url, self._tls = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}", tls

    def __enter__(self):
        listener = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                listener.received.append(Received(self.command, self.path, dict(self.headers), body))
                if answer := listener.answer(listener.received[-1]):
                    self.send_response(answer[0])
                    for header in (answer[2] | {"Content-Length": len(answer[1])}).items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(answer[1])

            do_GET = do_HEAD = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class MllpListener:
    """python-hl7's server. `answer` is given each message, and returns the reply; or None, to hang up."""

    def __init__(self, tls=None):
        self.port, self.blocks, self.answer = free_port(), [], lambda message: message.create_ack()
        self.tls = tls

    @property
    def messages(self):
        return [
            hl7.parse(block.decode("latin-1" if b"|8859/1\r" in block else "utf-8")) for block in self.blocks
        ]

    async def _serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, OSError):
            self.blocks.append(await reader.readblock())
            if (answer := self.answer(self.messages[-1])) is not None:
                writer.writeblock(str(answer).encode())
                await writer.drain()
        writer.close()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            start_hl7_server(self._serve, "127.0.0.1", self.port, ssl=self.tls)
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
