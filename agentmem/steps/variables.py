"""Which variables a step is compared on, and by what value."""

from __future__ import annotations

import os
import re

from agentmem.redaction import is_secret_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from agentmem.steps.checkout import Checkout

# These differ between a terminal, cron and another machine, and do not say what the work is.
_SYSTEM = {
    "_", "PATH", "HOME", "PWD", "OLDPWD", "SHLVL", "USER", "USERNAME", "LOGNAME", "MAIL", "SHELL",
    "HOSTNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR", "TMP", "TEMP", "TERM", "COLORTERM", "COLUMNS",
    "LINES", "NO_COLOR", "FORCE_COLOR", "LS_COLORS", "DISPLAY", "WAYLAND_DISPLAY", "WINDOWID",
    "EDITOR", "VISUAL", "PAGER", "LESS", "MANPATH", "STY", "PS1", "PS4", "IFS", "SHELLOPTS",
    "BASHOPTS", "GPG_TTY", "INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET", "MAKEFLAGS",
    "MAKELEVEL", "MFLAGS", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUNBUFFERED", "SSH_AUTH_SOCK",
    "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "CLAUDECODE", "CI", "GITLAB_CI",
}  # fmt: skip
_SYSTEM_PREFIXES = (
    "AGENTMEM_", "LC_", "XDG_", "TERM_", "TMUX", "DBUS_", "SUDO_", "SYSTEMD_", "BASH_",
    "CLAUDE_CODE_", "CODEX_",
)  # fmt: skip
# A CI host's variables, under the one by which it is known. Elsewhere they are the user's own.
_CI_HOSTS = {
    "GITHUB_ACTIONS": ("GITHUB_", "RUNNER_", "ACTIONS_"),
    "GITLAB_CI": ("CI_", "GITLAB_"),
    "CIRCLECI": ("CIRCLE_",),
    "BUILDKITE": ("BUILDKITE",),
    "TF_BUILD": ("BUILD_", "SYSTEM_", "AGENT_"),
    "JENKINS_URL": ("JENKINS_", "BUILD_ID", "BUILD_NUMBER", "BUILD_TAG", "BUILD_URL", "WORKSPACE"),
}
_MOST_UNSET = 100


def named_in(text: str, names: Iterable[str]) -> list[str]:
    """Those of the names that stand in `text` as words."""
    return [name for name in names if name in text and _is_word_in(text, name)]


def counted(text: str, environment: Mapping[str, str], checkout: Checkout) -> dict[str, str]:
    """The exported variables that `text` names and that count, each with its value as compared."""
    values = {
        name: value_of(name, environment[name], checkout) for name in named_in(text, environment)
    }
    return {name: value for name, value in values.items() if value is not None}


def value_of(name: str, value: str, checkout: Checkout) -> str | None:
    """An exported variable's value as it is compared, or None if it does not count."""
    if not counts(name) or checkout.is_temporary(value):
        return None
    if "://" in value and "@" in value:  # a password may change while the work stays the same
        value = re.sub(r"(://[^/:@\s]*):\S*@", r"\1@", value)
    if "password=" in value:
        value = re.sub(r"password=[^&\s]*", "", value)
    return checkout.portable(value)


def counts(name: str) -> bool:
    hosts = tuple(each for host, own in _CI_HOSTS.items() if host in os.environ for each in own)
    is_foreign = name in _SYSTEM or name.startswith(_SYSTEM_PREFIXES + hosts)
    return not is_foreign and not is_secret_name(name)


def unset_in(script: str, environment: Mapping[str, str]) -> list[str]:
    """The variables that a script reads but is not given.

    Only these tell, after the script was edited, a variable that is new to it from one that is
    newly set.
    """
    read = re.findall(r"""(?:\$\{?|env\w*[.(\[]+(?:get\()?["']?)([A-Z][A-Z0-9_]+)""", script)
    return sorted({name for name in read if name not in environment})[:_MOST_UNSET]


def _is_word_in(text: str, name: str) -> bool:
    at = -1
    while (at := text.find(name, at + 1)) >= 0:
        before, after = text[at - 1 : at] if at else "", text[at + len(name) : at + len(name) + 1]
        if not any(char.isalnum() or char == "_" for char in before + after):
            return True
    return False
