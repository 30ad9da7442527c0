"""What keyword search knows of English: words that say little, and the forms of one word."""

from __future__ import annotations

from functools import lru_cache

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being between
    both but by can cannot cant could did didnt do does doesnt doing dont during each for from had
    has have having he her here hers herself him himself his how i if im in into is isnt it its
    itself ive just many me might more most much must my myself no nor not of on once or other our
    ours please shall she should so some such than that the their theirs them themselves then there
    these they this those through to too until us very was wasnt we were weve what when where which
    while who whom whose why will with would you your youre yours""".split()  # noqa: SIM905
)

# Worth searching for, but sharing one does not make two texts related.
_VAGUE = """add always back best big change check come create day find first fix get give go good
    great help keep know last let like little long look make need never new next now old one only
    out over put really run said see set short show start still take task tell thing think time
    today try two up update use want way well work write"""

# Any two texts about software may share these, so they count for little towards a hint.
_EVERYDAY = """able account action actually address allow already another anything api app
    application apply approach argument around ask available avoid away bad base behind better
    block body branch break bug build button call case cause class clean clear client close code
    column command comment commit component config configure connect contain content context
    convert copy correct count current custom data date default define delete dependency describe
    detail different directory disable doc document down easy edit else empty enable end enough
    entry environment error even event ever every everything example except exception exist expect
    explain extra fail failure false far fast faster feature few field file fine finish folder
    follow form format full function generate group half hand handle happen hard head high hold
    home hour id idea implement import improve include index info input inside install instead
    issue item job key kind large late later latest leave less level life limit line link list
    live load local log logic lot low main manage match maybe mean merge message method minute
    miss mode model module month move multiple name nothing number object off often ok okay open
    option order output own package page parameter part pass path people per place plan point
    possible present problem process project property provide public pull question quick read
    ready reason remove rename replace repo report request require response result return review
    right rule same save script section send server service setting setup several side simple
    since single size slow small something source state status step stop store string support sure
    switch system table talk team test text thank three top true turn type unable under understand
    upgrade user value variable version via view wait week whether whole within without word wrong
    year yes yet"""

_IRREGULAR = {
    form: forms.split("/")[0]
    for forms in """become/became begin/began/begun break/broke/broken bring/brought build/built
    buy/bought catch/caught child/children choose/chose/chosen come/came draw/drew/drawn
    drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen feel/felt fight/fought
    find/found fly/flew/flown foot/feet forget/forgot/forgotten freeze/froze/frozen get/got/gotten
    give/gave/given go/went/gone/goes/going grow/grew/grown hear/heard hide/hid/hidden hold/held
    index/indices keep/kept know/knew/known lead/led learn/learnt lose/lost make/made man/men
    mean/meant meet/met mouse/mice pay/paid person/people ride/rode/ridden run/ran say/said
    see/saw/seen sell/sold send/sent show/shown sing/sang/sung sit/sat sleep/slept
    speak/spoke/spoken spend/spent stand/stood steal/stole/stolen swim/swam take/took/taken
    teach/taught tell/told think/thought throw/threw/thrown understand/understood wake/woke
    wear/wore/worn win/won woman/women write/wrote/written""".split()  # noqa: SIM905
    for form in forms.split("/")[1:]
}

# Porter's steps 2 to 4. Each is the syllables that must remain, and endings with what they become.
_DERIVATIONS = (
    (1, {"ational": "ate", "tional": "tion", "enci": "ence", "anci": "ance", "izer": "ize",
         "bli": "ble", "alli": "al", "entli": "ent", "eli": "e", "ousli": "ous", "ization": "ize",
         "isation": "ize", "ation": "ate", "ator": "ate", "alism": "al", "iveness": "ive",
         "fulness": "ful", "ousness": "ous", "aliti": "al", "iviti": "ive", "biliti": "ble",
         "logi": "log", "graphi": "graph", "fulli": "ful"}),
    (1, {"icate": "ic", "ative": "", "alize": "al", "iciti": "ic", "ical": "ic", "ful": "",
         "ness": ""}),
    (2, {"al": "", "ance": "", "ence": "", "er": "", "ic": "", "able": "", "ible": "", "ant": "",
         "ement": "", "ment": "", "ent": "", "sion": "s", "tion": "t", "ism": "", "ate": "",
         "iti": "", "ous": "", "ive": "", "ize": "", "ise": ""}),
)  # fmt: skip


@lru_cache(2**15)
def stem(word: str) -> str:
    """Porter's stemmer, with irregular forms. It is ours so that every database agrees on it."""
    word = _IRREGULAR.get(word, word)
    if len(word) < 3 or not (word.isascii() and word.isalpha()):
        return word
    word = _uninflected(word)
    if word.endswith("y") and len(word) > 2 and word[-2] not in "aeiou":
        word = word[:-1] + "i"
    for syllables, endings in _DERIVATIONS:
        for cut in range(max(1, len(word) - 7), len(word) - 1):
            if word[cut:] in endings:
                if _syllables(word[:cut]) >= syllables:
                    word = word[:cut] + endings[word[cut:]]
                break
    if word.endswith("e") and _syllables(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _syllables(word) > 1 else word


def is_vague(term: str) -> bool:
    return _is_among(term, _VAGUE)


def is_everyday(term: str) -> bool:
    return _is_among(term, _EVERYDAY)


def _is_among(term: str, words: str) -> bool:
    # Stemming a whole list would cost a hook milliseconds, so only words that begin alike are.
    return term in _stems(words, term[:2])


@lru_cache(2**10)
def _stems(words: str, start: str) -> set[str]:
    return {stem(word) for word in _sorted_by_start(words).get(start, ())}


@lru_cache(2)
def _sorted_by_start(words: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for word in words.split():
        groups.setdefault(_IRREGULAR.get(word, word)[:2], []).append(word)
    return groups


def _uninflected(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        word = word[:-2]
    elif word.endswith("s") and not word.endswith(("ss", "us")) and "v" in _shape(word[:-2]):
        word = word[:-1]
    if word.endswith("eed"):
        return word[:-1] if _syllables(word[:-3]) else word
    base = word[:-2] if word.endswith("ed") else word.removesuffix("ing")
    if base == word or "v" not in _shape(base):
        return word
    if base.endswith(("at", "bl", "iz", "is")) or _is_short(base):
        return base + "e"
    return base[:-1] if len(base) > 3 and base[-1] == base[-2] not in "aeioulsz" else base


def _shape(word: str) -> str:
    """A c for each consonant and a v for each vowel."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape[-1:] == "c") else "c"
    return shape


def _syllables(word: str) -> int:
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    """Whether a final e makes it another word: hop and hope."""
    shape = _shape(word)
    return shape == "vc" or (
        shape[-3:] == "cvc" and _syllables(word) == 1 and word[-1] not in "wxy"
    )
