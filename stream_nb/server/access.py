"""Where the server listens, and which requests it lets in."""

import functools
import hmac
import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.server.messages import RefusedError

TOKEN_VARIABLE = "STREAM_NB_TOKEN"

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:http://)?(?:(?:\[([^\]]+)\]|([^:/@\[\]]*)):)?([0-9]{1,5})/?")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::[0-9]+)?")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = _ADDRESS.fullmatch(text.strip())
        if not match or int(match[3]) > 65_535:
            raise SettingsError(  # without the text, which may be a URL with a password
                "--http is no address. Give a port, such as 8000, or HOST:PORT, such as [::1]:8000."
            )
        host = match[1] or match[2] or _LOOPBACK
        return cls(_LOOPBACK if host.lower() == "localhost" else host, int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Listener:
    """A listening socket, with the token that its requests must show, if there is one."""

    socket: socket.socket
    token: str | None = field(repr=False)

    @property
    def url(self) -> str:
        return f"http://{Address(*self.socket.getsockname()[:2])}/"


def listen(text: str, token_file: Path | None) -> Listener:
    """Listen at the address in `text`. Any address but loopback needs a token."""
    address, token = Address.parse(text), _read_token(token_file)
    if token is None and not is_loopback(address.host):
        raise SettingsError(
            f"Other machines could reach {address}, so it needs a token. Put a secret in "
            f"{TOKEN_VARIABLE} or in a file (--token-file), or use --http {address.port}."
        )
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return Listener(socket.create_server(address, family=family), token)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise StreamNBError(
            f"Cannot listen on {address}: {cause}. Choose another address with --http."
        ) from None


def is_loopback(host: str) -> bool:
    """No name but localhost counts: whoever owns a name can point it at this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read_token(file: Path | None) -> str | None:
    if file is None:
        token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    else:
        try:
            token = file.expanduser().read_text(errors="replace").strip()
        except OSError as error:
            raise SettingsError(  # without the name, which may be the token itself by mistake
                f"Cannot read the token file: {error.strerror}. --token-file takes a path. "
                f"The token itself goes into that file, or into {TOKEN_VARIABLE}."
            ) from None
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise SettingsError(
            f"The token in {file or TOKEN_VARIABLE} is not one word of ASCII. "
            "Make one with `openssl rand -hex 32`."
        )
    return token


def check_access(headers: Mapping[bytes, bytes], token: str | None, is_public: bool) -> None:
    """Refuse a page of another site, and a request that does not show the token.

    A public path tells nothing of the model: the probes, and the files of the page.
    """
    host = headers.get(b"host", b"localhost")
    if token is None and not _names_this_machine(host):  # DNS rebinding
        raise RefusedError(403, "Ask for localhost or 127.0.0.1, or give the server a token.")
    if is_public:
        return
    if _is_from_another_site(headers, host):
        raise RefusedError(403, "A page of another site may not use this API.")
    if token is not None:
        scheme, _, shown = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(shown.strip(), token.encode()):
            raise RefusedError(401, "Send the server's token, as `Authorization: Bearer TOKEN`.")


@functools.lru_cache(16)
def _names_this_machine(host: bytes) -> bool:
    match = _HOST.fullmatch(host.decode("latin-1"))
    return bool(match and is_loopback(match[1] or match[2]))


def _is_from_another_site(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    """Browsers set these headers, and no page can. The first stays true behind a proxy."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != host.lower()
