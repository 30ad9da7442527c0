"""Secrets that are known by their value: those in the environment, and those of a CI job."""

from __future__ import annotations

import os

from agentmem.redaction import names

# Stock passwords: masking these wherever they occur would blank out half of an error.
_STOCK_VALUES = {"password", "postgres", "secret", "default", "example", "redacted", "testing"}


class _Environment:
    """The secret values in os.environ, worked out again only when it has changed."""

    def __init__(self) -> None:
        self._known: tuple[dict[str, str], list[str], bool] = ({}, [], False)

    def secrets(self) -> list[str]:
        # os.environ decodes every entry on every pass; the dict behind it compares at once.
        current = getattr(os.environ, "_data", os.environ)
        variables, secrets, in_job = self._known
        if current != variables:
            variables = dict(current)
            found = {
                secret
                for name, value in variables.items()
                if len(value) >= 6
                for secret in _secrets_in(os.fsdecode(name), os.fsdecode(value))
                if len(secret) >= 6 and secret not in names.MASK
                if secret.lower() not in names.ORDINARY_WORDS
                if secret.lower() not in _STOCK_VALUES
            }
            secrets = sorted(found, key=len, reverse=True)  # one may hold another
            in_job = "GITHUB_ACTIONS" in os.environ or "AGENTMEM_JOB_DIR" in os.environ
            self._known = (variables, secrets, in_job)
        if not in_job:
            return secrets
        from agentmem.redaction.job import job_secrets

        return job_secrets.together_with(secrets)


def environment_secrets() -> list[str]:
    """The secrets that only this process or this CI job can recognise, the longest first."""
    return _environment.secrets()


def _secrets_in(name: str, value: str) -> list[str]:
    if "@" in value and "://" in value and not names.is_secret_name(name):
        login = value.partition("://")[2].rpartition("@")[0]
        user, _, password = login.partition(":")
        after_port = password.lstrip("0123456789")  # host:8080/a@b has no password
        is_port = after_port != password and after_port.startswith(("/", "?", "#"))
        if "/" in user or is_port or len(login.split()) > 1 or password.startswith(("${", "<")):
            return []
        return [password, _unquote(password)]
    if names.holds_secret(name, value) and not (os.path.isabs(value) and os.path.exists(value)):
        return [value.strip(), *(line for line in value.splitlines() if len(line) >= 16)]
    return []


def _unquote(text: str) -> str:
    if "%" not in text:
        return text
    import re  # urllib.parse would add several milliseconds to every command

    return re.sub("%([0-7][0-9A-Fa-f])", lambda match: chr(int(match[1], 16)), text)


_environment = _Environment()
