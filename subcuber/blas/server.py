"""The socket on which the command's processes send their requests. library/connection.hpp is the other end."""

import os
import secrets
import socket
import socketserver
import struct
import threading
from contextlib import suppress

from subcuber.blas import wire
from subcuber.blas.report import Stats
from subcuber.errors import SubcuberError

PRODUCT, STATS = b"p", b"t"
CREDENTIALS = struct.Struct("iII")  # process, user and group


class Server(socketserver.ThreadingUnixStreamServer):
    """The socket is abstract, so it leaves no file behind. Each end checks that the other is the same user's."""

    daemon_threads, request_queue_size = True, socket.SOMAXCONN

    def __init__(self, max_workspace: int | None, stats: Stats | None) -> None:
        self.max_workspace, self.stats = max_workspace, stats
        self.name = f"subcuber-{secrets.token_hex(16)}"
        super().__init__(f"\0{self.name}", _Exchange)

    def start(self, poll_interval: float = 60) -> None:
        threading.Thread(target=self.serve_forever, args=(poll_interval,), daemon=True).start()

    def verify_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> bool:
        assert isinstance(request, socket.socket)
        _, user, _ = CREDENTIALS.unpack(request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
        return user == os.geteuid()

    def reply(self, request: wire.PlanRequest) -> wire.PlanReply:
        from subcuber.blas import replies  # slow to load, and many commands never ask

        try:
            return replies.reply_to(request, self.max_workspace)
        except SubcuberError as error:
            return wire.PlanReply(str(error))
        except Exception as error:  # even a fault of ours must not cost the program its product
            return wire.PlanReply(f"SubCuber failed with {error!r}")


class _Exchange(socketserver.StreamRequestHandler):
    server: Server

    def handle(self) -> None:
        with suppress(OSError):  # the process that asked has ended
            topic = self.rfile.read(1)
            if topic == STATS and self.server.stats:
                socket.send_fds(self.request, [STATS], [self.server.stats.file])
            elif topic == PRODUCT and len(message := self.rfile.read(wire.MESSAGE_BYTES)) == wire.MESSAGE_BYTES:
                self.wfile.write(wire.encode(self.server.reply(wire.decode_request(message))))
