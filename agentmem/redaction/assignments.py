"""Values given to a secret name in text, told apart from the prose and code that look alike."""

from __future__ import annotations

import re

from agentmem.redaction import names
from agentmem.redaction.names import MASK, holds_secret

QUOTED = r"""b?(\\?["'])((?:(?!\1)(?:\\.|[^\r\n]))*+)"""
_NAME = r"""(?<![\w.-])([\w.-]++)(?:\\?["'](?!,)\]?)?"""
_NAME += r"""([ \t]*+(?:=>|:=|\?=|=(?!=)|:(?!:))[ \t]*+|,? ++)"""
_VALUE = QUOTED + r"""|(?:[^\s"'`&;,\\]|\\(?!["'n])|[&;,](?![\w.-]{1,40}=))*+"""
_CODE = r"[!&*@]{0,2}[A-Za-z_][\w.]*+(?:[(\[<](?!redacted)|\?\.|::|->)|[a-z_]\w*+\.[A-Za-z_.]++$"
_PLACEHOLDER = (
    r"\$[{(].*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\{[^\"':]*\}.*|\{\{.*|#\{.*|<[^>]*>.*|%[sr]|%\w+%"
    r"|%\(\w+\)s|[*x.…_-]*|X+|.{0,12}(?:\.\.\.|…|\*\*\*)|\[redacted\]"
    r"|(?i:(?:your|insert)[ _-][a-z _-]+)|(?:MY_|API_|ACCESS_)?(?:TOKEN|PASSWORD|KEY|SECRET)"
)
# Two groups each: a name and its value.
_ELEMENTS = (
    r"<([\w:.-]++)(?: [^<>]{0,200})?>\s*+(?:<!\[CDATA\[)?([^<>\n]*?[^<>\s])(?:\]\]>)?\s*+</",
    r"""(?i)<[\w:]++ (?:name|key)=["']([\w:.-]++)["']>(?:<value>)?([^<>\n]++)</""",
    r"<(?:key|name)>([\w:.-]++)</(?:key|name)>\s*+<(?:string|value)>([^<>\n]++)</",
    r"""(?i)(?:name|key)\\?["']? ?[:=] ?\\?["']?([\w:.-]++)\\?["']?[\s,]++\\?["']?"""
    r"""(?:parameter)?value\\?["']? ?[:=] ?\\?["']?((?<=["'])[^"'\\\n]++|[^\s"'\\,]++)""",
)
# A label and a value with only layout between them, as in a table, Markdown or a YAML block.
_LABELLED = (
    r"((?i:password|passwd|pwd|secret|token|(?:api|access|secret|private)[ _-]?key)|\bKEY|--key)"
    r"([\s*`|:=>]{1,24}+|%3[Dd])([\w+/][\w+/.-]{5,}[\w+/]=*+)(?!\()"
)
# Alone, these are everyday words of parsers, browsers and prose as well.
_EVERYDAY_NAMES = ("token", "credential", "credentials", "cookie", "authorization", "auth", "pass")
_SECRET_WORDS = {"password", "passwd", "pass", "pwd", "pw", "token", "secret", "key", "auth"}
_CLOSERS = ".,;:)]}"


def is_placeholder(value: str) -> bool:
    """Whether it only stands for a value: $TOKEN, {password}, <your key>, ***."""
    return len(value) <= 200 and bool(re.fullmatch(_PLACEHOLDER, value))


def mask_elements(text: str) -> str:
    """Masks XML elements with a secret name, and the value that follows a secret `name`."""
    for pattern in _ELEMENTS:
        text = re.sub(pattern, _mask_element, text)
    return text


def mask_assignments(text: str) -> str:
    pieces, copied = [], 0
    for named in re.finditer(_NAME, text):
        name, separator = named.groups()
        if named.start() < copied or (not separator.strip(", ") and not name.startswith("-")):
            continue
        if text[named.start() - 1 : named.end()].lower() == ";pwd=":  # in a connection string
            name = "password"
        if not names.is_secret_name(name) and not names.is_suspect_name(name):
            continue
        if _assigns_secret(text, name, named):
            whole = _value_at(text, named.end(), len(text))
            start, end = whole.span(2) if whole[1] else whole.span()
            pieces += [text[copied:start], MASK]
            copied = end if whole[1] else start + len(whole[0].rstrip(_CLOSERS))
    return "".join([*pieces, text[copied:]])


def mask_labelled(text: str) -> str:
    return re.sub(_LABELLED, _mask_labelled, text)


def _mask_labelled(match: re.Match[str]) -> str:
    """With so little around it, the value has to look like a secret as well."""
    label, layout, value = match.groups()
    before = match.string[max(0, match.start() - 20) : match.start()].rpartition(" ")[2]
    if before.endswith(":") or not holds_secret(f"{before}password", value):  # as in next_token
        return match[0]
    is_mixed = value.isalnum() and not value.isalpha() and not value.isdigit()
    is_password = label.lower() == "password" and layout.strip() and "\n" not in layout and is_mixed
    is_long = len(value) >= 16 and names.looks_generated(value) and not _reads_as_name(value)
    return label + layout + MASK if is_password or is_long else match[0]


def _reads_as_name(value: str) -> bool:
    """Whether it is a name such as Ed25519PrivateKey, or a path: mostly words, with few digits."""
    in_words = sum(len(word) for word in names.words_of(value) if len(word) >= 3)
    return in_words >= 0.55 * len(value) and len(re.findall(r"\d+", value)) <= 2


def _mask_element(match: re.Match[str]) -> str:
    name, value = match.groups()
    if not _is_secret(name, value):
        return match[0]
    text = match.string
    return text[match.start() : match.start(2)] + MASK + text[match.end(2) : match.end()]


def _value_at(text: str, start: int, end: int) -> re.Match[str]:
    value = re.compile(_VALUE).match(text, start, end)
    assert value is not None  # the pattern matches the empty string
    return value


def _assigns_secret(text: str, name: str, named: re.Match[str]) -> bool:
    start = named.end()
    before = text[max(0, named.start() - 40) : named.start()].rpartition("\n")[2]
    if named[2] == ":" and before.endswith(":"):  # a part of an ARN or a cache key
        return False
    if before.lower().endswith("unexpected ") or text.startswith(("${", "$(", "<", "{"), start):
        return False
    # A glance decides, so that a long run of rejected values is not read again and again.
    glance = _value_at(text, start, start + 200)
    value = glance[2] if glance[1] else glance[0].rstrip(_CLOSERS)
    if not _is_secret(name, value) or is_placeholder(glance[0].rstrip(",;)]")):
        return False
    if glance[1]:
        # In input("Password: ") the quote closes a string, and opens none.
        is_prompt = before.count(glance[1]) % 2 and glance[1] not in named[0]
        is_label = " " in value and not _SECRET_WORDS.isdisjoint(names.words_of(value))
        return not is_label and not (is_prompt and value[0] in " ),;+")
    after = text[start + len(value) : start + len(value) + 40].partition("\n")[0].rstrip()
    return not _is_code_or_prose(before, name, named[2], glance[0], after)


def _is_secret(name: str, value: str) -> bool:
    return holds_secret(name, value) and not is_placeholder(value) and not _is_everyday(name, value)


def _is_everyday(name: str, value: str) -> bool:
    """Whether it reads as `token = "name"` or `credentials: "include"` does."""
    words, said = names.words_of(name), names.words_of(value)
    is_echo = set(said) <= set(words) and said not in ([], ["password"], ["secret"])
    if is_echo and not any(map(str.isdigit, value)):  # EXPIRED_TOKEN = "expired_token"
        return True
    if words[-1] == "pat":  # a pattern as often as a personal access token
        return not names.looks_generated(value)
    if words[-1] not in _EVERYDAY_NAMES or name.isupper() or name.startswith("-"):
        return False
    if len(value) < 6 or (value.isdigit() and len(value) < 8):
        return True
    is_plain = not any(map(str.isdigit, value)) and not names.looks_generated(value)
    is_qualified = len(words) > 1 and words[-2] in ("api", "access", "auth", "refresh", "db")
    return is_plain and not is_qualified and all(len(word) < 16 for word in said)


def _is_code_or_prose(before: str, name: str, separator: str, written: str, after: str) -> bool:
    """Whether an unquoted value is an expression, a type or the next word of a sentence."""
    value = written.rstrip(_CLOSERS)
    if not any(map(str.isalnum, value)) or value[0] in "[(" or value.startswith(("--", "./", "~/")):
        return True
    if re.fullmatch(r"(?:/[\w.-]+){2,}", value) and not names.looks_generated(value):
        return True
    is_shell = separator == "=" and (name.isupper() or name.startswith("-")) and after[:1] != ","
    if is_shell:
        return bool(re.match(r"[a-z_.]++[(\[]", value))
    if re.match(_CODE, value) and not names.looks_generated(re.split(r"[(\[]", value)[0]):
        return True
    if re.match(r"[\w.]++\(", value) and ("." in value.partition("(")[0] or separator == " = "):
        return True
    if not value.isidentifier() or any(map(str.isdigit, value)) or names.looks_generated(value):
        return False
    # A word of letters alone. It is a setting on a line of its own, and else most likely a name.
    words = names.words_of(value)
    if not separator.strip(", "):
        return (
            value.isupper()
            or "," in separator
            or not name.startswith("--")
            or before.endswith(("he ", "`"))
        )
    if separator == "=":
        return after[:1] in (",", ")") or (bool(words) and words[-1] in _SECRET_WORDS)
    is_setting = not before.strip(" \t-") and not after
    if not is_setting:
        return len(value) < 16 or len(words) > 1
    is_type_or_variable = bool(words) and words[-1] in {*_SECRET_WORDS, "str", "type"}
    return is_type_or_variable or ("=" in separator and (bool(before) or "." in name))
