"""Seeds for the fuzzer of listeners, in the form that fuzz/listener.c takes."""

import struct

from fuzz_peers import RECORD
from fuzz_requests import WEBSOCKET, request

SECRET = "bWU6dDBrZW4"
HOST = b"Host: localhost\r\n"
HOLD, ACKNOWLEDGE, REFUSE = b"0", b"1", b"2"
TEXT, BINARY, CLOSE, PING, PONG, FINAL = 1, 2, 8, 9, 10, 0x80


def new(said: bytes, fate: bytes = ACKNOWLEDGE) -> bytes:
    return fate + b" " + said


def more(said: bytes, fate: bytes = ACKNOWLEDGE) -> bytes:
    """On the latest connection."""
    return fate + b"+" + said


def posts(credentials: str) -> list[list[bytes]]:
    def post(body: bytes = RECORD, headers: str = "", line: str = "POST /in/a") -> bytes:
        return request(line, body, credentials + headers, HOST)

    chunked, waiting = "Transfer-Encoding: chunked\r\n", "Expect: 100-continue\r\n"
    origins = ("https://a.org", "http://[::1]:80", "null")
    return [
        [new(post()), more(post(line="PUT /in"), REFUSE), more(post(), HOLD), new(post())],
        [new(post(b"", chunked)), more(b'3;a=b\r\n{"n\r\n'), more(b'4\r\n":1}\r\n0\r\n\r\n')],
        [new(post(b"", waiting + "Content-Length: 7\r\n")), more(RECORD[:3]), more(RECORD[3:])],
        [new(post(), HOLD), more(post(headers="Connection: TE, close\r\n"))],
        [new(post(b"", "Content-Length: 7\r\n") + RECORD + post())],
        [new(post(RECORD * 20)), new(post(b"", chunked) + b"65\r\n" + b"x" * 101 + b"\r\nz")],
        [new(post(headers=f"Origin: {origin}\r\n")) for origin in origins],
        [new(post(headers="Content-Encoding: gzip\r\n")), new(post(b"", "Content-Length: 0\r\n"))],
        [new(post(line=line)) for line in ("GET /in", "POST /inn", "POST /in/../%ff")],
        [new(request(f"POST /in?a=b&access_token={SECRET}", RECORD, head=HOST))],
        [new(request("GET /in", more=credentials, head=WEBSOCKET))],
    ]


def frame(kind: int, payload: bytes = b"") -> bytes:
    """With a mask of zeros."""
    size = len(payload)
    stated = bytes([0x80 | size]) if size < 126 else struct.pack(">BH", 0xFE, size)
    return bytes([kind]) + stated + bytes(4) + payload


def messages(credentials: str) -> list[list[bytes]]:
    head = WEBSOCKET.rpartition(b"Sec-WebSocket-Protocol")[0]
    opening = new(request("GET /in/a", more=credentials, head=head))
    whole, first, last = frame(FINAL | TEXT, RECORD), frame(BINARY, b"{"), frame(FINAL, b"}")
    return [
        [opening, more(whole + whole), more(frame(FINAL | CLOSE, b"\3\xe8bye"))],
        [opening, more(first + frame(FINAL | PING, b"a")), more(frame(FINAL | PONG) + last)],
        [opening, more(frame(FINAL | TEXT, RECORD * 20) + frame(FINAL | TEXT)), more(whole)],
        [opening, more(first), opening, more(whole[:9]), more(whole[9:] + first)],
        [new(request(f"GET /in?access_token={SECRET}", head=head)), more(whole)],
        [new(request("POST /in", RECORD, credentials, HOST))],
    ]


def seeds() -> list[bytes]:
    """For each role of fuzz/listener.c."""
    bearer, basic = f"Authorization: Bearer {SECRET}\r\n", f"Authorization: Basic {SECRET}=\r\n"
    roles = [posts(""), posts(bearer), posts(basic), messages(""), messages(bearer)]
    return [bytes([role]) + b"\n--".join(said) for role, all_ in enumerate(roles) for said in all_]
