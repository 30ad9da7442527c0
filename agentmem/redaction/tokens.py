"""Secrets that their own form gives away: tokens with a vendor's prefix, and private keys."""

from __future__ import annotations

import re

from agentmem.redaction.names import MASK, looks_generated

# Prefixes that no ordinary word has, so that whatever long string follows is the token.
_PREFIXES = (
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",  # GitHub
    "glpat-", "glrt-", "glrtr-", "gldt-", "glcbt-", "glptt-", "glft-", "glffct-", "glimt-",
    "glagent-", "gloas-", "glsoat-", "glwt-", "GR1348941",  # GitLab
    "xoxa-", "xoxb-", "xoxc-", "xoxd-", "xoxe-", "xoxe.", "xoxo-", "xoxp-", "xoxr-", "xoxs-",
    "xapp-",  # Slack
    "sk_live_", "sk_test_", "sk_prod_", "sk_org_", "rk_live_", "rk_test_", "rk_prod_",
    "whsec_",  # Stripe
    "hvs.", "hvb.", "hvr.",  # Vault
    "AIza", "ya29.", "GOCSPX-",  # Google
    "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-v1-",  # Anthropic, OpenAI, OpenRouter
    "lsv2_pt_", "lsv2_sk_",  # LangSmith
    "pypi-Ag", "dckr_pat_", "dckr_oat_", "CLOJARS_",  # package registries
    "dop_v1_", "doo_v1_", "dor_v1_",  # DigitalOcean
    "shpat_", "shpca_", "shppa_", "shpss_",  # Shopify
    "sntryu_", "glsa_", "dt0c01.", "NRAK-", "NRII-", "NRJS-",  # monitoring
    "pscale_tkn_", "pscale_pw_", "pscale_oauth_", "sb_secret_",  # PlanetScale, Supabase
    "AGE-SECRET-KEY-1", "dp.pt.", "dp.st.", "dp.sa.", "dp.ct.",  # secret stores
    "tskey-", "lin_api_", "PMAK-", "sq0atp-", "sq0csp-", "xkeysib-", "shippo_live_",
    "shippo_test_", "duffel_live_", "duffel_test_", "FLWSECK_TEST-", "FLWSECK-", "HRKU-", "tfp_",
    "sgp_", "pnu_", "rdme_", "fio-u-", "p8e-", "s-s4t2ud-", "s-s4t2af-", "EZAK", "EZTK",
    "tk-us-", "sm_aat_", "sm_pat_", "sm_sat_",
)  # fmt: skip
# Prefixes that also begin names in code, so that a long run of letters and digits must follow.
_SHORT_PREFIXES = (
    "npm_", "hf_", "api_org_", "gsk_", "xai-", "pplx-", "r8_", "ntn_", "rubygems_", "pul-", "sbp_",
    "squ_", "sqp_", "sqa_", "ico-", "nfp_", "AKCp", "cmVmd",
)  # fmt: skip
# Prefixes of tokens in standard base64, which has "+" and "/".
_BASE64_PREFIXES = (
    "ABSK", "bedrock-api-key-", "IQoJb3JpZ2lu", "FwoGZXIvYXdz", "FQoGZXIvYXdz",  # AWS
    "ATATT3", "ATCTT3", "fm1a_", "fm1r_", "fm2_", "fo1_", "eyJrIjoi", "ZXlK", "ops_eyJ", "glc_",
    "sntrys_", "LS0tLS1CRUdJTiBSU0EgUFJJVkFURS", "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS",  # encoded keys
)  # fmt: skip
_BODIES = (
    (_BASE64_PREFIXES, r"[\w+/=-]{28,}+"),
    (_PREFIXES, r"(?:[\w=-]|\.{1,3}(?=[\w=-])){12,}+"),
    (_SHORT_PREFIXES, r"[A-Za-z0-9]{30,}+"),
)
# An escape such as \n or %3D ends in a letter, but a token may follow it.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"

# Each row: substrings of which a match holds one, and a pattern whose group 1, if any, is kept.
_SHAPES = (
    (("eyJ",), _START + r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{2,}+\.(?:[\w-]|\.(?=[\w.-]))*+"),
    (("AKIA", "ASIA", "ABIA", "ACCA", "A3T"), r"\b(?:A[KSB]IA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}\b"),
    (("LTAI",), r"\bLTAI[A-Za-z0-9]{16,20}\b"),
    (("SG.",), r"(?<![\w-])SG\.[\w-]{16,}+\.[\w-]{16,}"),
    (("Q~",), r"(?<![\w~.-])[\w~.]{3}\dQ~[\w~.-]{31,34}(?![\w~-])"),
    (("dapi",), r"\bdapi[a-f0-9]{32}(?:-\d)?\b"),
    ((".atlasv1.",), r"\b[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}"),
    (("A3-",), r"\bA3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}\b"),
    (("sha256~",), r"\bsha256~[\w-]{43}"),
    (("v1.0-",), r"\bv1\.0-[a-f0-9]{24}-[a-f0-9]{146}"),
    ((" pat", "=pat", '"pat', "'pat"), r"\bpat[A-Za-z0-9]{14}\.[a-f0-9]{64}\b"),
    (("pat.", "sat."), r"\b[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{20}\b"),
    (("SK",), r"\bSK[a-fA-F0-9]{32}\b"),
    (("EAA",), r"\bEAA(?:[CM][A-Za-z0-9]{100,}|A[\w-]{60}(?![\w+/=-]))"),
    (("API-",), r"\bAPI-[A-Z0-9]{26,32}\b"),
    (("_mmk",), r"\b[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk\b"),
    (("_gitlab_session=",), r"(_gitlab_session=)[a-z0-9]{32}"),
    ((":AA",), r"((?<!\d)\d{8,12}:)AA[\w-]{32,34}(?![\w-])"),
    (("hooks.slack", "/api/webhooks/"), r"(hooks\.slack\.com/\w++/|/api/webhooks/)[\w/-]{20,}"),
    (("webhook.office.com",), r"(webhook\.office\.com/webhookb2/)[\w@/-]{60,}"),
    (("sig=", "ignature="), r"([?&](?:sig|[\w-]{0,20}ignature)=)[\w%+/=-]{16,}"),
)  # fmt: skip
# Forms that are secrets only with a jumble in them: sk-learn-compatible-estimators is none.
_JUMBLED_SHAPES = (
    (("sk-",), _START + r"(?<![_-])sk-[\w-]{20,}+"),
    ((" s.", "=s.", '"s.', "'s."), r"(?<![\w.])s\.[A-Za-z0-9]{24}(?![\w(])"),
    (("?key=", "&key="), r"([?&]key=)[\w%+/=-]{16,}+"),
)

_KEY_BLOCK = (
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----"
    r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z0-9 ]{1,40}-----"
    r"|(?:(?:\s|\\[rn])++(?:[\w+/=]{16,}|(?:Proc-Type|DEK-Info): \S+))++)"  # its end was cut off
)
_KEY_BLOCK_END = r"(?m)(?:^[\w+/=]++\r?\n)++(-----END [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----)?"


def mask_tokens(text: str) -> str:
    for prefixes, body in _BODIES:
        for prefix in prefixes:
            if prefix in text:
                text = re.sub(_START + re.escape(prefix) + body, _mask_unless_name, text)
    for shapes, mask in ((_SHAPES, mask_match), (_JUMBLED_SHAPES, _mask_if_jumbled)):
        for hints, pattern in shapes:
            if any(hint in text for hint in hints):
                text = re.sub(pattern, mask, text)
    return text


def mask_key_blocks(text: str) -> str:
    text = re.sub(_KEY_BLOCK, MASK, text)
    if "PRIVATE KEY" in text:  # the tail of an output may begin inside a key
        text = re.sub(_KEY_BLOCK_END, lambda match: MASK if match[1] else match[0], text)
    return text


def mask_match(match: re.Match[str]) -> str:
    """MASK, after the pattern's first group if it has one."""
    return "".join(match.groups("")[:1]) + MASK


def _mask_if_jumbled(match: re.Match[str]) -> str:
    return mask_match(match) if looks_generated(match[0]) else match[0]


def _mask_unless_name(match: re.Match[str]) -> str:
    """Keeps a name in code or a placeholder, such as ghp_your_token_goes_here."""
    words = re.split("[_.-]", match[0])
    is_name = all(len(word) < 14 and word.isalpha() and not _is_mixed(word) for word in words)
    return match[0] if is_name else MASK


def _is_mixed(word: str) -> bool:
    return not (word.islower() or word.isupper())
