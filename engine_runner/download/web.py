"""HTTP with this process's proxies, certificates and Hugging Face settings.

For `Work`'s children: import it late, as httpx would cost the runner about 7 MB.
"""

import contextlib
import os
import re
import ssl
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from engine_runner import __version__
from engine_runner.download.addresses import HUB, shown
from engine_runner.download.hub_token import access_advice, find_token
from engine_runner.formats.units import format_duration
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress, Report

_MAX_REDIRECTS = 10
_MAX_DOCUMENT_BYTES = 8 * 1024 * 1024
_LONGEST_PAUSE_SECONDS = 310
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Web:
    """Follows redirects itself, so that the hub's token goes to the hub and nowhere else."""

    def __init__(self, timeout: float = 30.0, report: Report | None = None) -> None:
        """With somebody to `report` the wait to, it waits for a rate limit to end."""
        self._report = report
        self._endpoint = (os.environ.get("HF_ENDPOINT", "").strip() or HUB).rstrip("/")
        self.token = find_token(os.environ)
        try:
            self._hub = _origin(httpx.URL(self._endpoint))
            self._client = httpx.Client(
                verify=_certificates(),
                timeout=timeout,
                headers={"User-Agent": f"ninfer-tray/{__version__}", "Accept-Encoding": "identity"},
                mounts={f"all://{name}": None for name in _LOOPBACK},
            )
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise TrayError(
                Code.BAD_NETWORK_SETTINGS,
                f"The network settings cannot be used ({type(error).__name__}).",
                "Check HTTPS_PROXY and ALL_PROXY (an http:// proxy), SSL_CERT_FILE and HF_ENDPOINT.",
            ) from error

    def close(self) -> None:
        self._client.close()

    def open(self, url: str, headers: dict[str, str]) -> httpx.Response:
        """The last response of a chain of redirects, its body unread. Raises httpx's errors too."""
        try:
            target = httpx.URL(self._endpoint + url[len(HUB) :] if url.startswith(f"{HUB}/") else url)
            for _ in range(_MAX_REDIRECTS + 1):
                response = self._get_with_reusable_redirect(target, headers)
                if not response.has_redirect_location:
                    return response
                response.close()
                previous, target = target, target.join(response.headers["Location"])
                if previous.scheme == "https" and target.scheme != "https":
                    raise _bad_address(url, "it redirects to an address without encryption")
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError) as error:
            raise _bad_address(url, "it is no http:// or https:// address") from error
        except httpx.ConnectError as error:
            if "certificate" in str(error).lower():
                raise TrayError(
                    Code.UNTRUSTED_CERTIFICATE,
                    f"The certificate of {target.host} is not trusted: {error}",
                    "Behind a proxy that inspects traffic, add its certificate to the system's store "
                    "or name it in SSL_CERT_FILE. Check the clock too.",
                ) from error
            raise
        raise _bad_address(url, "it redirects in a loop")

    def _get_with_reusable_redirect(self, target: httpx.URL, headers: dict[str, str]) -> httpx.Response:
        """One hop. A redirect that answers a request for a range is asked for again without the range.

        Hugging Face signs the asked range into its redirect, and that address then refuses every other
        range. The request for the file itself keeps its range: some hosts refuse a large file without one.
        """
        response = self._get(target, headers)
        if "Range" not in headers or not response.has_redirect_location:
            return response
        response.close()
        for_any_range = self._get(target, {name: headers[name] for name in headers if name != "Range"})
        for_any_range.close()
        return for_any_range if for_any_range.has_redirect_location else response

    def _get(self, target: httpx.URL, headers: dict[str, str]) -> httpx.Response:
        """One request, with the token if it is for the hub. A token that the hub refuses is dropped."""
        token = self.token
        if token and not token.flaw and _origin(target) == self._hub:
            response = self._send(target, headers | {"Authorization": f"Bearer {token.secret}"})
            if response.status_code != httpx.codes.UNAUTHORIZED:
                return response
            response.close()
            self.token = replace(token, flaw="was refused by Hugging Face, and may have expired")
        return self._send(target, headers)

    def _send(self, target: httpx.URL, headers: dict[str, str]) -> httpx.Response:
        return self._client.send(self._client.build_request("GET", target, headers=headers), stream=True)

    def refusal(self, url: str, status: int) -> TrayError:
        """The error for an answer with that status."""
        if status in (401, 403):
            hint = "Check the address and your access to it."
            if url.startswith(f"{HUB}/"):
                hint = f"Check the name. If the model is gated, accept its terms. {access_advice(self.token)}"
            title = f"Access to {shown(url)} was refused (HTTP {status})."
            return TrayError(Code.DOWNLOAD_REFUSED, title, hint)
        if status in (404, 410):
            return TrayError(
                Code.DOWNLOAD_NOT_FOUND,
                f"There is nothing at {shown(url)} (HTTP {status}).",
                "Check the address. Its publisher may have moved or withdrawn the file.",
            )
        return unreachable(url, f"the server answered HTTP {status}")

    @contextlib.contextmanager
    def opened(self, url: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
        """Like `open`, and a connection that fails is a TrayError."""
        try:
            with contextlib.closing(self.open(url, headers)) as response:
                yield response
        except httpx.HTTPError as error:
            raise unreachable(url, describe(error)) from error

    def read(self, url: str, tries: int = 3) -> tuple[bytes, str | None]:
        """A small document, and the address of its next page."""
        with self.opened(url, {}) as response:
            if response.status_code == httpx.codes.OK:
                return document(url, response), response.links.get("next", {}).get("url")
        if response.status_code != httpx.codes.TOO_MANY_REQUESTS or (pause := asked_pause(response)) is None:
            raise self.refusal(url, response.status_code)
        if tries == 1 or not self._report or pause > _LONGEST_PAUSE_SECONDS:
            title = f"{httpx.URL(url).host} has had too many requests from this address."
            raise TrayError(Code.HUB_RATE_LIMIT, title, f"Try again in {format_duration(max(1, pause))}.")
        self._report(Progress("Rate limit", f"Waiting {format_duration(pause)}"))
        time.sleep(pause)
        self._report(Progress("Rate limit", "Over", finished=True))
        return self.read(url, tries - 1)


def retry_after(header: str | None, wall_clock: float) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - wall_clock)


def asked_pause(response: httpx.Response) -> float | None:
    """The hub says in `RateLimit` when its window ends."""
    window = re.search(r";\s*t=(\d{1,9})", response.headers.get("RateLimit", ""))
    if window and response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        return float(window[1])
    return retry_after(response.headers.get("Retry-After"), time.time())


def document(url: str, response: httpx.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > _MAX_DOCUMENT_BYTES:
            raise _bad_address(url, "its answer is larger than the limit of 8 MiB")
    return bytes(body)


def read_in_large_blocks() -> None:
    """WORKAROUND: httpcore reads 64 KiB at a time and has no option for it, which costs a fast link dear."""
    with contextlib.suppress(ImportError, AttributeError):
        import httpcore

        httpcore.HTTP11Connection.READ_NUM_BYTES = 1024 * 1024


def describe(error: httpx.HTTPError) -> str:
    return "it stopped answering" if isinstance(error, httpx.TimeoutException) else str(error).rstrip(".")


def unreachable(url: str, cause: str) -> TrayError:
    return TrayError(
        Code.DOWNLOAD_FAILED,
        f"Cannot download {shown(url)}: {cause}.",
        "Check the connection and any proxy, then run the command again. What has arrived is kept.",
    )


def _bad_address(url: str, cause: str) -> TrayError:
    return TrayError(Code.BAD_ADDRESS, f"Cannot use {shown(url)}: {cause}.", "Check the address.")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _certificates() -> ssl.SSLContext:
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
