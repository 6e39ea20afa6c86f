"""A bare ZeroMQ client, for seeing whom a daemon of the test's own lets in."""

import ctypes
import struct

from machine import PATIENCE_S

ZMQ = ctypes.CDLL("libzmq.so.5")
ZMQ.zmq_ctx_new.restype = ZMQ.zmq_socket.restype = ctypes.c_void_p
CONTEXT = ctypes.c_void_p(ZMQ.zmq_ctx_new())
PAIR, DEALER, SEND_MORE = 0, 5, 2
LINGER, RECONNECT_IVL, RECEIVE_TIMEOUT, PUBLIC_KEY, SECRET_KEY, SERVER_KEY = 17, 18, 27, 48, 49, 50
EVENTS = {0x0200: "disconnected", 0x1000: "admitted", 0x4000: "refused"}


def public_key_of(secret_key: str) -> str:
    secret, public, raw = (ctypes.create_string_buffer(size) for size in (41, 41, 32))
    ZMQ.zmq_z85_encode(secret, bytes.fromhex(secret_key), ctypes.c_size_t(32))
    ZMQ.zmq_curve_public(public, secret)
    ZMQ.zmq_z85_decode(raw, public)
    return raw.raw.hex()


def open_socket(kind: int, options: dict[int, bytes]) -> ctypes.c_void_p:
    socket = ctypes.c_void_p(ZMQ.zmq_socket(CONTEXT, kind))
    numbers = {LINGER: 0, RECONNECT_IVL: -1, RECEIVE_TIMEOUT: PATIENCE_S * 1000}
    for option, value in ({name: struct.pack("i", n) for name, n in numbers.items()} | options).items():
        assert ZMQ.zmq_setsockopt(socket, option, value, ctypes.c_size_t(len(value))) == 0
    return socket


def receive(socket: ctypes.c_void_p) -> bytes:
    buffer = ctypes.create_string_buffer(4096)
    size = ZMQ.zmq_recv(socket, buffer, ctypes.c_size_t(len(buffer)), 0)
    assert size >= 0, "nothing came"
    return buffer.raw[:size]


class Knock:
    """One connection to a port on loopback. Without a secret key it does not encrypt."""

    def __init__(self, port: int, server_key: str, secret_key: str | None) -> None:
        keys = {}
        if secret_key:
            keys = {SERVER_KEY: server_key, PUBLIC_KEY: public_key_of(secret_key), SECRET_KEY: secret_key}
        self._socket = open_socket(DEALER, {option: bytes.fromhex(key) for option, key in keys.items()})
        self._events = open_socket(PAIR, {})
        monitor = f"inproc://{self._socket.value}".encode()
        ZMQ.zmq_socket_monitor(self._socket, monitor, sum(EVENTS))
        ZMQ.zmq_connect(self._events, monitor)
        ZMQ.zmq_connect(self._socket, f"tcp://127.0.0.1:{port}".encode())

    def next_event(self) -> str:
        event, _endpoint = receive(self._events), receive(self._events)
        return EVENTS[int.from_bytes(event[:2], "little")]

    def ask(self, frame: bytes) -> bytes:
        """The first frame of the reply."""
        for part, flags in ((struct.pack("<I", len(frame)), SEND_MORE), (frame, 0)):
            ZMQ.zmq_send(self._socket, part, ctypes.c_size_t(len(part)), flags)
        _sizes, reply = receive(self._socket), receive(self._socket)
        return reply
