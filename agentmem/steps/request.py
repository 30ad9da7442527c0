"""What a step is asked for now, as it is recorded, and how that differs from an earlier attempt.

A step is compared only on the parts that its `call` holds. Values may be secrets, so they are kept
as salted hashes and never shown.
"""

from __future__ import annotations

import json
import os
from _blake2 import blake2b  # `hashlib` would spend milliseconds on loading OpenSSL

from agentmem.exceptions import BadInput
from agentmem.steps.checkout import checkout_of
from agentmem.steps.inputs import as_list
from agentmem.steps.rules import MISSING, SCRIPT, Change, changed_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.steps.options import StepOptions
    from agentmem.steps.work import Work
    from agentmem.values import Json, Record


class Shared:
    """What the items of a list have in common, so that it is read and hashed only once."""

    def __init__(self, words: list[str], paths: list[str], has_own_script: bool) -> None:
        self.words, self.paths, self.has_own_script = words, paths, has_own_script
        self.salt = os.urandom(8).hex()
        self.files: dict[str, str] = {}
        self.script: tuple[str, str] | None = None
        self.variables: dict[str, str | None] = {}


class Request:
    def __init__(self, ledger: Ledger, work: Work, options: StepOptions) -> None:
        self.checkout = checkout_of(ledger.store.folder.path)
        self._ledger, self._work = ledger, work
        self._paths = as_list(options.get("input_file", ()))
        self._compared = as_list(options.get("env", ()))
        self._not_compared = as_list(options.get("ignore_env", ()))
        for name in self._compared + self._not_compared:
            if not name or "=" in name:
                raise BadInput(f"--env and --ignore-env take a variable's name, not {name[:1]}…")
        self.shared: Shared | None = None
        self.files: dict[str, str] = {}
        self.script: tuple[str, str] | None = None
        self.variables: dict[str, str | None] = {}

    def read(self) -> None:
        """Look at the files and variables as they are now."""
        self._read_files()
        if self.shared and not self.shared.has_own_script:
            self.script, self.variables = self.shared.script, self.shared.variables
        else:
            self._read_script_and_variables(self._work.words)
        self._work.found_script = self.script[1] if self.script else ""

    def read_shared(self) -> None:
        """As `read`, for what this item has in common with all others."""
        assert self.shared
        if self.shared.paths:
            from agentmem.steps.contents import hash_inputs

            self.files = self.shared.files = hash_inputs(self.checkout, self.shared.paths)
        self._read_script_and_variables(self.shared.words)
        self.shared.script, self.shared.variables = self.script, self.variables

    def hash_arguments(self, arguments: bytes, salt: str) -> str | None:
        return _hash(os.fsencode(self.checkout.portable(os.fsdecode(arguments))), salt, 16)

    def new_salt(self) -> str:
        return self.shared.salt if self.shared else os.urandom(8).hex()

    def described(self, salt: str) -> Record:
        call: Record = {
            "kind": self._work.kind,
            "command": self._work.shown,
            "salt": salt,
            "hash": self.hash_arguments(self._work.arguments, salt),
            "folder": self.checkout.folder,
            "files": self.files,
        }
        if self.variables:
            call["variables"] = {name: _hash(self.variables[name], salt) for name in self.variables}
        if self.script:
            from agentmem.steps.variables import unset_in

            call["script"] = [self.script[0], _hash(self.script[1], salt)]
            if unset := unset_in(self.script[1], self._work.environment):
                call["unset"] = unset
        if (stdin := self._work.stdin_at_start(salt)) is not None:
            call["stdin"] = stdin
        return call | self._parts(salt)

    def left(self, salt: str, nested: list[Step]) -> Record:
        """The parts that an attempt may have changed itself, as it left them."""
        left = self._parts(salt)
        if self._paths:
            self._read_files()
            left["files"] = self.files
        names = {name for step in nested for name in step.called.get("files", ())}
        if own := sorted(name for name in names - self.files.keys() if not os.path.isabs(name)):
            from agentmem.steps.contents import hash_input

            left["nested"] = {name: hash_input(self.checkout.path(name)) for name in own}
        return left

    def changes(self, step: Step, input: bytes | None) -> list[Change]:
        """How this differs from what a whole step was asked for. `input` is the present one."""
        called, work = step.called, self._work
        was_run = "salt" in called  # and not recorded by hand, with only what was given
        changes = []
        if was_run:
            changes += self._changed_call(called) + self._changed_variables(called)
        if input or (step.input and was_run):
            changes += _changed_input(self._ledger.payloads.value(step.input), input)
        if self.files or "files" in called:
            changes += changed_inputs(step, self._paths, self.files, all_given=was_run)
        if "nested" in called and step.status == "done":
            changes += self._changed_nested(called["nested"])
        if "stdin" in called and work.stdin_differs(called["stdin"]):
            changes.append(Change("stdin", "stdin has other content"))
        return changes

    def _read_script_and_variables(self, words: Sequence[str]) -> None:
        work, checkout = self._work, self.checkout
        if work.script is not None:
            self.script = ("the function", work.script)
        elif words:
            from agentmem.steps.script import find_script

            self.script = find_script(words, checkout)
        if words:
            from agentmem.steps.variables import counted

            self.variables = dict(counted(self._text, work.environment, checkout))
        for name in self._compared:
            value = work.environment.get(name)
            self.variables[name] = value and checkout.portable(value)
        for name in self._not_compared:
            self.variables.pop(name, None)

    def _read_files(self) -> None:
        if self._paths:
            from agentmem.steps.contents import hash_inputs

            shared = self.shared or Shared([], [], True)
            own = [path for path in self._paths if path not in shared.paths]
            self.files = shared.files | hash_inputs(self.checkout, own)

    @property
    def _words(self) -> Sequence[str]:
        """The item of a list is data, and names no variable."""
        return self.shared.words if self.shared else self._work.words

    @property
    def _text(self) -> str:
        return "\n".join([*self._words, self.script[1] if self.script else ""])

    def _parts(self, salt: str) -> Record:
        portable = self.checkout.portable
        parts = self._work.parts()
        hashed = {label: _hash(portable(os.fsdecode(parts[label])), salt) for label in parts}
        return {"parts": hashed} if hashed else {}

    def _changed_call(self, called: Record) -> list[Change]:
        salt, shown, changes = called["salt"], self._work.shown, []
        # Format 1 hashed the arguments as they were given.
        arguments = self._work.arguments
        if called["hash"] not in (self.hash_arguments(arguments, salt), _hash(arguments, salt, 16)):
            hidden = " (a masked or hidden part differs)" if called["command"] == shown else ""
            changes.append(
                Change("arguments", f"was:  {called['command']}", f"now:  {shown}{hidden}")
            )
        if called.get("folder", folder := self.checkout.folder) != folder:
            changes.append(Change("folder", f"it ran in {called['folder']!r}, not in {folder!r}"))
        if "parts" in called:
            now = self._parts(salt).get("parts", {})
            changes += [
                Change(f"part {label}", f"{label} differs")
                for label, digest in called["parts"].items()
                if now.get(label, digest) != digest
            ]
        if self._script_edited(called):
            changes.append(Change(SCRIPT, f"{called['script'][0]} has been edited"))
        return changes

    def _script_edited(self, called: Record) -> bool:
        if "script" not in called or not self.script:
            return False
        return bool(called["script"][1] != _hash(self.script[1], called["salt"]))

    def _changed_variables(self, called: Record) -> list[Change]:
        recorded = called.get("variables", {})
        if "folder" not in called or not (recorded or self.variables):
            return []
        from agentmem.steps.variables import counts, named_in

        environment = self._work.environment
        differing = [
            name
            for name, value in self.variables.items()
            if name in recorded and _hash(value, called["salt"]) != recorded[name]
        ]
        # One that was not set then counts only if it was named then too.
        new = [name for name in self.variables if name not in recorded]
        new = named_in(self._text, [name for name in new if name in environment and counts(name)])
        if self._script_edited(called) or ("script" not in called and self.script):
            new = named_in("\n".join([*self._words, *called.get("unset", ())]), new)
        gone = [name for name in recorded if name not in self.variables and name not in environment]
        gone = [name for name in gone if counts(name) and recorded[name]]
        return [
            Change(f"variable {name}", f"the variable {name} {how}")
            for names, how in (
                (differing, "has another value"),
                (new, "was not set then"),
                (named_in(self._text, gone), "is no longer set"),
            )
            for name in names
            if name not in self._not_compared
        ]

    def _changed_nested(self, recorded: dict[str, str]) -> list[Change]:
        from agentmem.steps.contents import hash_input

        return [
            Change(f"file {name}", f"{name}, an input of a step nested in it, has other content")
            for name, digest in recorded.items()
            if hash_input(self.checkout.path(name)) not in (digest, MISSING)
        ]


def changed_inputs(
    step: Step, paths: list[str], files: dict[str, str], *, all_given: bool
) -> list[Change]:
    """`files` holds the hashes of `paths`. Without `all_given`, a dropped file is no change."""
    recorded = step.called.get("files", {})
    changes = changed_files(recorded, files, all_given=all_given)
    if changes and not step.tick and any(map(os.path.isdir, paths)):
        from agentmem.steps.contents import hash_content

        # Format 1 counted what git ignores too.
        whole = {path: hash_content(path, left_out=(".agentmem", ".git")) for path in paths}
        return changed_files(recorded, whole, all_given=all_given)
    return changes


def _changed_input(recorded: Json, given: bytes | None) -> list[Change]:
    # Compared as text, which tells 1 from true as == would not.
    then, now = (json.dumps(v, sort_keys=True) for v in (recorded, json.loads(given or "null")))
    if then == now:
        return []
    from agentmem.redaction import MASK, redact_value

    # A CI cache holds the input without its secrets.
    if MASK in then and then == json.dumps(redact_value(json.loads(now)), sort_keys=True):
        return []
    from agentmem.values.json import mask_json
    from agentmem.values.text import one_line

    shown = one_line(mask_json(given)) if given else "not given"
    return [Change("input", f"--input differs; it is now {shown}")]


def _hash(value: str | bytes | None, salt: str, size: int = 8) -> str | None:
    if value is None:
        return None
    raw = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return blake2b(raw, digest_size=size, salt=salt.encode()).hexdigest()
