"""The socket on which the command's processes send their requests. library/connection.hpp is the other end."""

import os
import secrets
import socket
import struct
import threading
from contextlib import suppress

from subcuber.blas import wire
from subcuber.blas.modules import Modules
from subcuber.blas.stats import Stats
from subcuber.errors import SubcuberError

PRODUCT, MODULE, STATS = b"p", b"m", b"t"
CREDENTIALS = struct.Struct("iII")  # process, user and group


def warm_up() -> None:
    """Loads what the first reply needs. That takes about a second, in which the command is usually starting too."""
    import subcuber.blas.replies
    import subcuber.runtime.compiling.build  # noqa: F401
    from subcuber.runtime.compiling.toolchain import find_toolchain

    with suppress(SubcuberError):  # that reply reports it
        assert find_toolchain().digest


class Server:
    """The socket is abstract, so it leaves no file behind. Each end checks that the other is the same user's."""

    def __init__(self, max_workspace: int | None, stats: Stats | None) -> None:
        self.max_workspace, self.stats, self.modules = max_workspace, stats, Modules()
        self.name = f"subcuber-{secrets.token_hex(16)}"
        self._socket, self._idle = socket.socket(socket.AF_UNIX), threading.Semaphore(0)
        self._socket.bind(f"\0{self.name}")
        self._socket.listen(socket.SOMAXCONN)

    def start(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()

    def stop(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def reply(self, request: wire.PlanRequest) -> wire.PlanReply:
        from subcuber.blas.replies import reply_to  # slow to load

        try:
            return reply_to(request, self.max_workspace, self.modules)
        except SubcuberError as error:
            return wire.PlanReply(str(error))
        except Exception as error:  # even a fault of ours must not cost the program its product
            return wire.PlanReply(f"SubCuber failed with {error!r}")

    def _serve(self) -> None:
        """Starting a thread takes as long as a reply. So threads stay, and one more is always waiting."""
        with suppress(OSError):  # the server has stopped
            while True:
                connection, _ = self._socket.accept()
                if not self._idle.acquire(blocking=False):
                    self.start()
                with connection, suppress(OSError, SubcuberError, KeyError, struct.error):  # the library passes it on
                    self._exchange(connection)
                self._idle.release()

    def _exchange(self, connection: socket.socket) -> None:
        _, user, _ = CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
        topic = connection.recv(1) if user == os.geteuid() else None
        if topic == STATS and self.stats:
            socket.send_fds(connection, [STATS], [self.stats.file])
        elif topic == PRODUCT:
            request = wire.decode_request(connection.recv(wire.PLAN_REQUEST_BYTES, socket.MSG_WAITALL))
            connection.sendall(wire.encode(self.reply(request)))
        elif topic == MODULE:
            from subcuber.blas.replies import profile_of

            name, card = wire.decode_module_request(connection.recv(wire.MODULE_REQUEST_BYTES, socket.MSG_WAITALL))
            connection.sendall(self.modules.cubin(name, profile_of(card).gpu))
