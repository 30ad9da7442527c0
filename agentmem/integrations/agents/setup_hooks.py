"""Adds our hooks to the text of an agent's settings, and takes them out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from agentmem.exceptions import BadInput
from agentmem.integrations.agents import setup_json
from agentmem.integrations.agents.hosts import Host
from agentmem.values.json import parse_json

_OUR_COMMAND = re.compile(r"""\bagentmem['"]?(?P<options> --.*)? hook(?!\S)""")
_OFF = re.compile(r" --off[ =]([\w,]+)")
_PLACE = re.compile(r""" --(?:dir|session)[ =](?:"[^"]*"|'[^']*'|\S)+""")
_COMPOUND = re.compile(r"""(?:[^;&|\n'"]|'[^']*'|"[^"]*")*+[;&|\n]""")


class Installed(NamedTuple):
    """A hook that calls us."""

    place: setup_json.Place
    command: str

    @property
    def event(self) -> str:
        return str(self.place[1])

    @property
    def is_users(self) -> bool:
        """A command that does more than call us is someone's own, and is never changed."""
        return bool(_COMPOUND.match(self.command))

    @property
    def launcher(self) -> str:
        """All up to the program's name, which a user may have made `uv run agentmem`."""
        found = _OUR_COMMAND.search(self.command)
        assert found
        end = found.start("options") if found["options"] else found.end() - len(" hook")
        return self.command[:end]

    @property
    def options(self) -> str:
        """Those that name a folder or a session, as they are written, each after a blank."""
        return "".join(_PLACE.findall(self.command, len(self.launcher)))

    @property
    def off(self) -> list[str]:
        return _OFF.findall(self.command)


def installed_hooks(host: Host, text: str) -> Iterator[Installed]:
    """It also checks the shape of the settings."""
    plain = setup_json.without_comments(text) if host.has_comments else text
    settings = _shaped(parse_json(plain if text.strip() else "{}", "the file"), dict, "the file")
    for event, groups in _shaped(settings.get("hooks", {}), dict, '"hooks"').items():
        if event in ("enabled", "disabled", "notifications"):  # Gemini CLI's own switches
            continue
        for g, group in enumerate(_shaped(groups, list, f'"{event}"')):
            hooks = _shaped(group, dict, f'each item of "{event}"').get("hooks", [])
            for h, hook in enumerate(_shaped(hooks, list, f'"hooks" under "{event}"')):
                command = str(_shaped(hook, dict, f'each hook of "{event}"').get("command"))
                if _OUR_COMMAND.search(command):
                    yield Installed(["hooks", event, g, "hooks", h], command)


def with_hooks(host: Host, command: str, off: set[str], text: str) -> str:
    text = text if text.strip() else "{}\n"
    wanted = {hook.event: hook for hook in host.hooks if not hook.parts or {*hook.parts} - off}
    for found in reversed(list(installed_hooks(host, text))):
        if found.is_users:
            continue
        if found.event not in wanted:
            text = _remove(text, found.place)
        elif found.command != command:
            text = setup_json.replace(text, [*found.place, "command"], command)
    present = {found.event for found in installed_hooks(host, text)}
    for event, hook in wanted.items():
        if event in present:
            continue
        group: dict[str, object] = {"matcher": hook.matcher} if hook.matcher else {}
        timeout = hook.seconds * host.timeout_unit
        group["hooks"] = [{"type": "command", "command": command, "timeout": timeout}]
        hooks = _parsed(text).get("hooks")
        if hooks is None:
            text = setup_json.add(text, ["hooks"], {event: [group]})
        elif event not in hooks:
            text = setup_json.add(text, ["hooks", event], [group])
        else:
            text = setup_json.add(text, ["hooks", event, len(hooks[event])], group)
    return text


def without_hooks(host: Host, text: str) -> str:
    ours = [found for found in installed_hooks(host, text) if not found.is_users]
    for found in reversed(ours):
        text = _remove(text, found.place)
    return "" if ours and "".join(text.split()) == "{}" else text


def _parsed(text: str) -> Any:
    return json.loads(setup_json.without_comments(text))


def _shaped(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        raise BadInput(f"{what} must be a JSON {'object' if kind is dict else 'list'}")
    return value


def _remove(text: str, hook: setup_json.Place) -> str:
    """Removes a hook, and with it the group, the event and the `hooks` that held nothing else."""
    settings, place = _parsed(text), hook
    for outer in (hook[:3], hook[:2], hook[:1]):
        if len(reduce(getitem, place[:-1], settings)) > 1:
            break
        place = outer
    return setup_json.remove(text, place)
