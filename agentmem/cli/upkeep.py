"""The commands that keep the store small, sound and open to other tools."""

from __future__ import annotations

import sys

from agentmem.cli import output
from agentmem.exceptions import BadInput, StoreError
from agentmem.project import to_stderr
from agentmem.values.text import counted, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Annotated

    from agentmem.cli.call import Call
    from agentmem.results import CompactResult, DoctorResult
    from agentmem.values import Json

_NAMED = 5
_FORMULA = r"[\t\r]|[\s\0\ufeff]*[-+=@\uff0d\uff0b\uff1d\uff20]"  # also in full-width forms
_NUMBER = r"[-+][0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_NOUNS = {
    "sessions": "session",
    "steps": "step",
    "keys": "key",
    "notes": "note",
    "errors": "error",
    "memories": "memory",
    "archives": "archive",
    "characters": "character",
}


def compact(
    call: Call,
    *,
    older_than: Annotated[str, "Only what has been idle this long.", "TIME"] = "30d",
    keep: Annotated[int, "Keep the N sessions finished last, however old.", "N"] = 0,
    dry_run: Annotated[bool, "Only say what would go."] = False,
    purge: Annotated[bool, "Delete it without an archive."] = False,
) -> None:
    """Move old history into the archive, and give the disk space back.

    That is finished sessions, abandoned and superseded steps, superseded memories, and errors
    without a fix. Open sessions answer as before.

    Examples:
      agentmem compact --dry-run
      agentmem compact --older-than 7d --keep 5
    """
    with output.ProgressBar("compacting") as progress:
        report = call.memory.compact(
            older_than=older_than, keep=keep, dry_run=dry_run, purge=purge, progress=progress
        )
    call.answer(report, lambda: _compact_text(report, older_than))


def export(
    call: Call, file: Annotated[str, "Where to write; - is stdout, and .gz compresses."] = "-"
) -> None:
    """Write all of the memory as JSON Lines, as of one moment.

    Examples:
      agentmem export backup.jsonl.gz
      agentmem export | agentmem import - --dir ../other/.agentmem
    """
    if file == "-" and call.field is not None:
        raise BadInput("--field needs a FILE, since the export itself goes to stdout")
    with output.ProgressBar("exporting") as progress:
        if file == "-":
            call.memory.export(
                sys.stdout.buffer, progress=None if sys.stdout.isatty() else progress
            )
            return
        counts = call.memory.export(file, progress=progress)
    call.confirm(counts, f"exported {_listed(counts) or 'an empty memory'} to {file}")


def import_(
    call: Call,
    file: Annotated[str, "An export, an archive, an archived session, or - for stdin."] = "-",
) -> None:
    """Add an export or an archive to the memory: all of it, or nothing.

    Importing twice changes nothing.

    Examples:
      agentmem import backup.jsonl.gz
      agentmem import release-1.4   # an archived session
    """
    if file == "-" and sys.stdin.isatty():
        raise BadInput("give a file to import, or pipe an export into stdin")
    with output.ProgressBar("importing") as progress:
        counts = call.memory.import_(sys.stdin.buffer if file == "-" else file, progress=progress)
    call.confirm(counts, f"imported {_listed(counts) or 'nothing new'}")


def doctor(
    call: Call,
    *,
    repair: Annotated[bool, "Keep a damaged database aside, and save what can be read."] = False,
    accept_loss: Annotated[bool, "Let steps that a repair may have lost run again."] = False,
) -> int:
    """Check the database, the payloads and the files, and show each layer's size.

    Exits 74 if the store is damaged, and 1 if only a file has a problem.

    Examples:
      agentmem doctor
      agentmem doctor --repair
    """
    report = call.memory.doctor(repair=repair, accept_loss=accept_loss)
    call.answer(report, lambda: _show_health(report))
    if report["damaged"]:
        to_stderr("the store is damaged; agentmem doctor --repair saves what can be read")
        return StoreError.exit_code
    return 0 if report["ok"] else 1


def sql(
    call: Call,
    query: Annotated[str, "One SELECT, or - for stdin."],
    *,
    csv: Annotated[bool, "Answer in CSV, with a header."] = False,
) -> None:
    """Run a read-only query over sessions, steps, state, notes, errors and memories.

    Examples:
      agentmem sql "SELECT name, duration FROM steps ORDER BY duration DESC LIMIT 5"
      agentmem sql "SELECT * FROM errors WHERE fix IS NULL" --csv
    """
    from agentmem.cli.reading import text_or_stdin
    from agentmem.upkeep.query import query_rows

    if csv and call.json:
        raise BadInput("give either --csv or --json")
    call.project.share()
    columns, rows = query_rows(
        call.project.store, call.project.files, text_or_stdin(query, "the query")
    )
    if csv:
        _write_csv(columns, rows)
    elif call.json:
        output.write_json_list(dict(zip(columns, row, strict=True)) for row in rows)
    else:
        output.table(columns, rows)


def _write_csv(columns: list[str], rows: Iterable[Sequence[Json]]) -> None:
    import csv
    from types import SimpleNamespace

    def for_terminal(line: str) -> None:
        output.write(printable(line.removesuffix("\r\n")) + "\n")

    writer = csv.writer(
        SimpleNamespace(write=for_terminal if sys.stdout.isatty() else output.write)
    )
    writer.writerow(map(_not_a_formula, columns))
    writer.writerows(map(_not_a_formula, row) for row in rows)


def _not_a_formula(cell: Json) -> Json:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    import re

    if not isinstance(cell, str) or not re.match(_FORMULA, cell) or re.fullmatch(_NUMBER, cell):
        return cell
    return f"'{cell}"


def _compact_text(report: CompactResult, older_than: str) -> str:
    verb = "delete" if report["purge"] else "archive"
    verb = f"would {verb}" if report["dry_run"] else f"{verb}d"
    removed = _listed(report["removed"])
    lines = [
        f"{verb} {removed}" if removed else f"nothing to compact with --older-than {older_than}"
    ]
    lines += [f"  into {name}" for name in report["archives"][:_NAMED]]
    if more := report["archives"][_NAMED:]:
        lines.append(f"  and {len(more):,} more")
    for label, size in (("before:", report["before"]), ("after:", report["after"])):
        on_disk = "" if size["bytes"] is None else f"{_bytes(size['bytes'])}, "
        lines.append(f"{label:8}{on_disk}{_listed(size) or 'empty'}")
    return "\n".join(lines)


def _show_health(report: DoctorResult) -> str:
    def amount(number: int | None, unit: str) -> str:
        if number is None:
            return ""
        return _bytes(number) if unit == "bytes" else _listed({unit: number}) or "empty"

    output.table(
        ("layer", "size", "limit"),
        [
            (
                layer["name"],
                amount(layer["size"], layer["unit"]),
                amount(layer["limit"], layer["unit"]),
            )
            for layer in report["layers"]
        ],
    )
    lines = [f"repaired: {text}" for text in report["repaired"]]
    lines += [f"problem: {text}" for text in report["problems"]]
    lines += [f"next: {text}" for text in report["advice"]]
    if report["ok"]:
        lines.append(f"ok: {report['store']} is sound")
    return "\n".join(lines)


def _listed(counts: Mapping[str, object]) -> str:
    return ", ".join(
        counted(1, noun) if counts[plural] == 1 else f"{counts[plural]:,} {plural}"
        for plural, noun in _NOUNS.items()
        if counts.get(plural)
    )


def _bytes(size: float) -> str:
    from rich.filesize import decimal

    return decimal(int(size))
