"""Which exceptions mean that the other side may have acted.

No library is imported: an exception is known by the names of its classes, so that libraries which
follow the usual naming are covered too.
"""

from __future__ import annotations

import errno
from traceback import walk_tb

from agentmem.steps.command.unknown import lost_answer, why_unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# A class is matched as "package.Name", against any part of that.
_CUT_OFF = (
    "Timeout", "TimedOut", "DeadlineExceeded", "Disconnect", "ConnectionReset", "ConnectionAborted",
    "ConnectionLost", "ConnectionClosed", "ConnectionDoesNotExist", "BrokenPipe", "IncompleteRead",
    "BadStatusLine", "SSLEOFError", "ChunkedEncodingError", "RemoteProtocolError",
    "ClientPayloadError", "BrokenProcessPool", "AdminShutdown", "CrashShutdown", "AutoReconnect",
    "urllib3.ProtocolError", "httpx.ReadError", "httpx.WriteError", "anyio.BrokenResourceError",
)  # fmt: skip
_NEVER_SENT = (
    "ConnectionRefused", "gaierror", "ConnectTimeout", "NewConnectionError", "ClientConnectorError",
    "EndpointConnectionError", "PoolTimeout", "ServerSelectionTimeout", "LockTimeout",
    "httpx.ConnectError", "httpcore.ConnectError", "aiohttp.ConnectionTimeoutError",
    "psycopg.ConnectionTimeout", "sqlalchemy.TimeoutError", "filelock.Timeout",
)  # fmt: skip
# What these packages raise in these functions comes before any request.
_CONNECTING_PACKAGES = {
    "socket", "ssl", "asyncio", "http", "smtplib", "ftplib", "urllib3", "psycopg", "psycopg2",
    "asyncpg", "pymysql", "redis", "paramiko",
}  # fmt: skip
_CONNECTING_FUNCTIONS = {"connect", "create_connection"}
_ABOUT_DATA = (ValueError, LookupError, TypeError, AssertionError)  # their words quote anything
_GATEWAY_TIMEOUTS = (504, 524)


def may_have_happened(error: BaseException, handled_before: BaseException | None = None) -> bool:
    """Whether the error, or one that led to it, cut off work that may have gone through.

    `handled_before` is what the caller was handling when the work began. Python chains it to
    whatever the work raises, though it is no part of the work.
    """
    seen = {id(handled_before)}
    ahead = [(error, False)]
    while ahead:
        error, while_connecting = ahead.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        # A library's "could not connect" wraps the system's plain timeout or reset. What lies
        # behind that one is an earlier failure.
        is_from_system = _package(type(error)) in ("builtins", "ssl") and isinstance(error, OSError)
        never_sent = _was_never_sent(error) or (while_connecting and is_from_system)
        if not never_sent and _was_cut_off(error) and not _wraps_never_sent(error):
            return True
        connecting = (never_sent or while_connecting) and not is_from_system
        ahead += [(inner, connecting) for inner in _wrapped(error)]
        if error.__context__:
            ahead.append((error.__context__, connecting))
        if isinstance(error, BaseExceptionGroup):
            ahead += [(member, connecting) for member in error.exceptions]
    return False


def _was_cut_off(error: BaseException) -> bool:
    if isinstance(status := _attribute(error, "returncode"), int):
        return _command_was_cut_off(error, status)
    if (status := _http_status(error)) is not None:
        return status in _GATEWAY_TIMEOUTS
    if _is_named(error, _CUT_OFF) or _attribute(error, "errno") == errno.ETIMEDOUT:
        return True
    if not isinstance(error, Exception) or isinstance(error, _ABOUT_DATA) or any(_wrapped(error)):
        return False
    # A driver that has one class for all its errors says it in words, as a command would.
    text = " ".join(part[:2000] for part in error.args if isinstance(part, str))
    return "too many 504" in text or bool(lost_answer(text))


def _command_was_cut_off(error: BaseException, status: int) -> bool:
    """By the rule for a command that is a step itself."""
    command = _attribute(error, "cmd")
    words = command if isinstance(command, list | tuple) else [command]
    output = _attribute(error, "stderr") or _attribute(error, "stdout") or ""
    text = output.decode(errors="replace") if isinstance(output, bytes) else str(output)
    return bool(why_unknown(list(map(str, words)), status, text))


def _was_never_sent(error: BaseException) -> bool:
    return _is_named(error, _NEVER_SENT) or any(
        frame.f_code.co_name in _CONNECTING_FUNCTIONS
        and frame.f_globals.get("__name__", "").partition(".")[0] in _CONNECTING_PACKAGES
        for frame, _ in walk_tb(error.__traceback__)
    )


def _wraps_never_sent(error: BaseException) -> bool:
    """As the OpenAI client's one timeout class does, when it could not even connect."""
    for _ in range(20):  # a chain can be a circle
        if (inner := next(_wrapped(error), None)) is None:
            break
        if _was_never_sent(error := inner):
            return True
    return False


def _wrapped(error: BaseException) -> Iterator[BaseException]:
    """The exceptions that this one says it stands for."""
    for inner in (error.__cause__, _attribute(error, "reason"), *error.args):
        if isinstance(inner, BaseException):
            yield inner


def _http_status(error: BaseException) -> int | None:
    response = _attribute(error, "response")
    if isinstance(response, dict):  # botocore's
        return _status(_item(response.get("ResponseMetadata"), "HTTPStatusCode"))
    for holder in (error, response):
        for name in ("status_code", "status", "http_status", "code"):
            if status := _status(_attribute(holder, name)):
                return status
    return None


def _status(value: object) -> int | None:
    return value if isinstance(value, int) and 300 <= value < 600 else None


def _item(holder: object, key: str) -> object:
    return holder.get(key) if isinstance(holder, dict) else None


def _attribute(holder: object, name: str) -> object:
    try:
        return getattr(holder, name, None)
    except Exception:  # a property may raise anything, and the step's end must still be recorded
        return None


def _is_named(error: BaseException, parts: tuple[str, ...]) -> bool:
    names = " ".join(f"{_package(kind)}.{kind.__name__}" for kind in type(error).__mro__)
    return any(part in names for part in parts)


def _package(kind: type) -> str:
    """Without a major version in its name, so that `httpx2` is `httpx`."""
    return kind.__module__.partition(".")[0].removesuffix("2")
