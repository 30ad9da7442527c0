"""Secrets that the text around them gives away: a URL, a header, a command line or a list."""

from __future__ import annotations

import re

from agentmem.redaction.assignments import (
    QUOTED,
    is_placeholder,
    mask_assignments,
    mask_elements,
    mask_labelled,
)
from agentmem.redaction.names import MASK, ORDINARY_WORDS, looks_generated, may_name_secret
from agentmem.redaction.structures import mask_words

# A password may hold "@" or "/", but host:8080/a@b has none.
_URL_PASSWORD = (
    r"""(://[^\s/:"'\[]*+:)(?!\d++[/?#]|(?i:port)/)"""
    r"""([^\s/"']{1,2000}|[^\s@"']{1,100}(?:@[^\s/"']{0,100})?)(?=@)"""
)
# A sentence gives a secret away only with a word that mixes letters and digits.
_IN_PROSE = (
    r"""(?i)((?:(?:password|(?:api|access|secret) key|token|secret) is +"""
    r"""|(?:비밀번호|密码|パスワード)[는은是は:：] *)["'`]?)"""
    r"(?!0x\w{40}\b)(?=[!-~]{0,80}[0-9])(?=[!-~]{0,80}[a-z])([!#-&(-Z_a-~]{7,}[!#-&*+/-9=@-Z_a-z])"
)
_AUTHORIZATION = r"""(?i)(authorization\\?["']?\]? *+[:=,] *+b?\\?["']?"""
_WORD = r"""([^\s"'`]+)"""

# Each row: lower-case substrings of which a match holds one, and a pattern of two groups, the
# text that stays and the secret.
_PLACES = (
    (("authorization",), _AUTHORIZATION + r"(?:digest|oauth|aws4\S{0,20}) ++)(\w++=[^\r\n']+)"),
    (("cookie",),
     r"""(?i)(cookie\\?["']?: *+\\?["']?)([\w.-]++=(?:="[^\s"]*"|="?|[^\r\n"'`\\])*)"""),
    (("curl",), r"""(\s(?:-[a-zA-Z]{0,5}[uU] ?|--(?:proxy-)?user[ =])["']?[\w.@+-]*+:)""" + _WORD),
    (("mysql", "mariadb"), r"""((?:mysql|mariadb)[^\n]{0,200}? -p["']?)(?!\d+:)""" + _WORD),
    (("sshpass",), r"""(sshpass(?: -\w)* -p *["']?)""" + _WORD),
    ((" login ",), r"""( login (?=-|\S++ -)(?:[^\s;&|]++ ){0,8}?-p +["']?)""" + _WORD),
    (("redis-cli",), r"""(redis-cli[^\n]{0,200}? -a +["']?)""" + _WORD),
    (("login ",), r"(\bmachine \S++\s++login \S++\s++password )" + _WORD),
    (("auth",), r"""([aA]uth=?\(["'][^"'\n]{0,100}["'], ?["'])([^"'\n]+)"""),
    ((" pass:",), r"( -pass\w{0,3} pass:)" + _WORD),
    (("password '", "identified "),
     r"(?i)((?:(?:with|encrypted|login|user \S{1,64}) password"
     r"|(?:user|to) \S{1,64} identified (?:with \w{1,40} )?by) ')([^'\n]+)"),
    (("word is ", "ey is ", "oken is ", "ecret is ", "비밀번호", "密码", "パスワード"), _IN_PROSE),
)  # fmt: skip
# After these a word may follow as well, as in "send the Authorization: Bearer header".
_SCHEMES = (
    ("authorization",
     _AUTHORIZATION + r"(?:basic|bearer|token|bot|negotiate|apikey|key) ++)([\w.~+/=:-]*[\w+/=])"),
    ("bearer ", r"([Bb]earer ++)(?=[\w.~+/-]{0,40}\d|[\w.~+/-]{24})([\w.~+/=-]{7,}[\w+/=])"),
)  # fmt: skip
_URL_TOKEN = r"(https?://)([\w-]{20,}+)(?=@|:@|:\[redacted\]@)"
_ITEM = rf"(?<=[\[(,])\s*+{QUOTED}\1"
_MASK_COMMAND = (
    r"(?m)(^::add-mask::|##\[add-mask\])([^\r\n]+)"
    r"""|(::add-mask::)([^\s"'`;]+)"""  # in an `echo`, where the shell's word ends it
)
_MOST_MASKS = 100


def mask_by_context(text: str, lowered: str) -> str:
    if "add-mask" in lowered:
        text = _honour_masks(text)
    if "://" in text and "@" in text:
        text = re.sub(_URL_PASSWORD, _mask_unless_placeholder, text)
        text = re.sub(_URL_TOKEN, _mask_unless_word, text)
    for hints, pattern in _PLACES:
        if any(hint in lowered for hint in hints):
            text = re.sub(pattern, _mask_unless_placeholder, text)
    for hint, pattern in _SCHEMES:
        if hint in lowered:
            text = re.sub(pattern, _mask_unless_word, text)
    if "'," in text or '",' in text:
        text = _mask_lists(text)
    if may_name_secret(lowered):
        if "</" in text or "value" in lowered:
            text = mask_elements(text)
        if "=" in text or ":" in text or " -" in text or text.startswith("-"):
            text = mask_assignments(text)
        if any(hint in lowered for hint in ("passw", "pwd", "secret", "token", "key")):
            text = mask_labelled(text)
    return text


def _mask_unless_placeholder(match: re.Match[str]) -> str:
    return match[0] if is_placeholder(match[2]) else match[1] + MASK


def _mask_unless_word(match: re.Match[str]) -> str:
    value = match[2]
    is_word = all(
        word.isalpha() and len(word) < 16 and (word[1:] == word[1:].lower() or word.isupper())
        for word in re.split("[_./-]", value)
    )
    is_harmless = len(value) < 7 or (is_word and not looks_generated(value))
    return match[0] if is_harmless else _mask_unless_placeholder(match)


def _honour_masks(text: str) -> str:
    """Hides what a GitHub job's log, or a script in it, tells the runner to hide."""
    from agentmem.redaction.job import parts_of

    hidden: set[str] = set()

    def hide(match: re.Match[str]) -> str:
        command, value = match[1] or match[3], match[2] or match[4]
        if is_placeholder(value) or value.lower() in ORDINARY_WORDS:
            return match[0]
        if len(hidden) < _MOST_MASKS:  # each costs a pass over the text
            hidden.update(parts_of(value))
        return command + MASK

    text = re.sub(_MASK_COMMAND, hide, text)
    for value in sorted(hidden, key=len, reverse=True):
        text = text.replace(value, MASK)
    return text


def _mask_lists(text: str) -> str:
    """Reads each run of quoted words as a list, such as the one in a CalledProcessError."""
    runs: list[list[re.Match[str]]] = []
    for item in re.finditer(_ITEM, text):
        if runs and text[runs[-1][-1].end() : item.start()] == ",":
            runs[-1].append(item)
        else:
            runs.append([item])
    pieces, copied = [], 0
    for run in runs:
        if len(run) > 1:
            for item, word in zip(run, mask_words([item[2] for item in run]), strict=True):
                if word != item[2] and not is_placeholder(item[2].split("=", 1)[-1]):
                    pieces += [text[copied : item.start(2)], word]
                    copied = item.end(2)
    return "".join([*pieces, text[copied:]])
