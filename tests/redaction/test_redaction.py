"""Every secret here is made up, and put together at run time so that no scanner trips on it."""

import shlex
import subprocess
import sys

import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from agentmem.redaction import (
    MASK,
    is_secret_name,
    redact,
    redact_command,
    redact_value,
    whole_lines,
)
from agentmem.values.text import typed_prose

pytestmark = pytest.mark.sqlite_only

BODY = "a1B2c3D4" * 5
KEY = "PRIVATE" + " KEY-----"
PREFIXES = """ghp_ github_pat_ glpat- glrt- glagent- gloas- GR1348941 xoxb- sk- sk-ant- AIza ABSK
    bedrock-api-key- IQoJb3JpZ2lu hvs. hvb. sk_live_ rk_prod_ npm_ hf_ pypi-Ag eyJabcdefgh.e30.
    ghs_15368_eyJhbGciOiJFUzI1NiJ9.eyJhdWQiOiJ4In0."""


def lines_of(name):
    lines = (ROOT / "fixtures/secrets" / name).read_text().splitlines()[1:]
    return [line.replace("⏎", "\n") for line in lines]


PLACES, HARMLESS = lines_of("places.txt"), lines_of("harmless.txt")


@pytest.mark.parametrize("token", [p + BODY for p in PREFIXES.split()] + ["AKIA" + "Q7" * 8])
def test_a_token_goes_whole_and_takes_nothing_with_it(token):
    for around in ("sent %s twice", "It was %s.", "'%s'"):
        assert redact(around % token) == around % MASK


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_goes_and_its_surroundings_stay(place):
    for secret in ("Hunter32xyz", BODY):
        assert redact(place.replace("⟨⟩", secret)) == place.replace("⟨⟩", MASK)


@pytest.mark.parametrize(
    "template",
    [
        "POSTGRES_PASSWORD=%s",
        "  password: %s",
        "password = %s",
        "host=db password=%s user=app",
        '{"password": "%s"}',
        "['deploy', '--password', '%s']",
        "<password>%s</password>",
        "deploy --password %s",
    ],
)
def test_a_password_may_be_a_plain_word(template):
    assert redact(template % "swordfish") == template % MASK


@pytest.mark.parametrize(
    "template",
    ["ENV API_TOKEN %s", "password: |\n  %s", "my api key: %s", "KEY=%s", "a=1%%26token%%3D%s"],
)
def test_a_bare_label_gives_away_only_a_long_jumble(template):
    assert redact(template % BODY) == template % MASK
    assert redact(template % "Ed25519PrivateKey") == template % "Ed25519PrivateKey"


def test_a_cookie_header_loses_all_its_cookies():
    assert redact("Cookie: id=hunter2; theme=dark\nnext") == f"Cookie: {MASK}\nnext"


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize("kept", [slice(None), slice(1, None), slice(-1)])
def test_private_keys_even_when_cut(kept):
    lines = [f"-----BEGIN RSA {KEY}", BODY, BODY, f"-----END RSA {KEY}"]
    assert redact("\n".join(lines[kept])) == MASK


def test_the_environment_is_read_at_each_call(monkeypatch):
    address = "0x" + "a1B2" * 10
    text = f"plum-tart s3cr3t!x {BODY} /run/key postgres {address} 3f9a3f9a3f9a"
    assert redact(text) == text
    monkeypatch.setenv("DEPLOY_TOKEN", "plum-tart")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:s3cr3t%21x@db/app")
    monkeypatch.setenv("STRIPE_KEY", BODY)
    monkeypatch.setenv("TOKEN_FILE", "/run/key")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("TOKEN_ADDRESS", address)
    monkeypatch.setenv("AGENTMEM_KEY", "3f9a3f9a3f9a")
    monkeypatch.setenv("CI_RUNNER_SHORT_TOKEN", "3f9a3f9a")  # a part of the host's name
    monkeypatch.setenv("CI_COMMIT_MESSAGE", "Move to https://example.com: postgres @ana")
    assert redact(text) == f"{MASK} {MASK} {MASK} /run/key postgres {address} 3f9a3f9a3f9a"


def test_names():
    secret = ["apiKey", "DB_PASS", "PGPASSWORD", "--token", "SECRET_KEY_BASE", "x-api-key"]
    plain = ["PWD", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "next_page_token", "key", "author"]
    assert list(filter(is_secret_name, secret + plain)) == secret


def test_json_values():
    def value(secret, number):
        return {
            "db": [{"password": number, "note": f"token={secret}"}],
            "argv": ["deploy", "--token", secret],
            "headers": [["x-api-key", secret]],
            "env": [{"name": "DB_PASSWORD", "value": secret}, {"name": "PORT", "value": "80"}],
            "stripe_key": secret,
            "fetch": {"credentials": "include", "sort_key": "created_at", "password": None},
        }

    assert redact_value(value("abc123def", 1234)) == value(MASK, MASK)


def test_commands():
    argv = ["curl", "-u", "ana:a b", "--password", "c d", "--token=e f", "it's", ""]
    masked = ["curl", "-u", f"ana:{MASK}", "--password", MASK, f"--token={MASK}", "it's", ""]
    assert shlex.split(redact_command(argv)) == masked


@pytest.mark.parametrize("rest", ["\nerror: it broke", " y" * 400 + " error: it broke"])
def test_a_tail_that_begins_inside_a_secret_loses_the_rest_of_it(rest):
    kept = whole_lines(BODY[3:] + rest)
    assert "a1B2" not in kept
    assert kept.endswith("error: it broke")


def test_a_person_is_told_when_a_mask_changes_their_text(messages):
    assert typed_prose(" Use pnpm\r\n", "the note", messages.append) == "Use pnpm"
    assert not messages
    typed_prose("First line\nLog in with password=hunter2", "the note", messages.append)
    assert messages == [f"masked what looks like a secret in the note: Log in with password={MASK}"]


PIECES = ["password", "--token", "=", ": ", " ", "'", "\n", "x1", "://", "a:", "@", "ghp_" + BODY]
PIECES += ["[", ", ", "<password>", "</password>", "A_KEY", "\\", '"', "\ud800", "::add-mask::"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_taken_and_no_token_survives_on_its_own(text):
    assert BODY not in redact(f"{text} ghp_{BODY}").rpartition(" ")[2]
    assert redact_value([text, text, {text: text}])
    assert redact_command([text, text])


@pytest.mark.parametrize("place", PLACES)
def test_masked_text_is_left_as_it_is(place):
    masked = place.replace("⟨⟩", MASK)
    assert redact(masked) == masked


def test_repetitive_text_takes_no_quadratic_time():
    """The limit is on CPU time. At this size a quadratic pattern would take hours."""
    script = r"""
import resource
from agentmem.redaction import redact
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
units = ["password=", "://a:", ",\\'", "<password>", "eyJa.", "ghp_", "key=a ", "a", " ", "curl -u"]
for unit in units:
    redact("token: value ', </ @ " + unit * (300_000 // len(unit)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_plain_text_loads_no_patterns():
    script = "import sys, agentmem.redaction as r; r.redact('rotate-key'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {name.rpartition(".")[2] for name in loaded if name.startswith("agentmem.redaction.")}
    assert ours == {"known", "names"}
