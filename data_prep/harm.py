"""Which label means that a post is harmless. Only these exact words tell; for any others, the user must say."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

NO_WORDS = ("no", "not sexist", "non sexist", "nonsexist", "none", "false", "0")
YES_WORDS = ("yes", "sexist", "true", "1")

# What a harmless post is, or has done to it.
_GOOD = (
    "safe civil appropriate acceptable ok okay fine clean harmless benign normal neutral respectful polite ham "
    "approve approved allow allowed keep"
)
_BAD = (
    "sexist sexism sexista sexistisch misogyny misogynous misogynistic misogynist hate hateful hatespeech toxic "
    "toxicity offensive abuse abusive rude harmful harassment hostile insult insulting racist racism spam "
    "reject rejected remove removed block blocked flagged"
)
_PASSED = "pass passed published visible accepted"  # in a column's title
_NOT = ("not ", "non ", "no ", "nicht ", "not", "non", "no")


def _harmless_words() -> set[str]:
    negated = {no + word for no in _NOT for word in [*_BAD.split(), "hate speech"]}
    return {*NO_WORDS, "n", "nein", "kein", "keine", "ninguno", "inoffensive", *_GOOD.split(), *negated}


def _harmful_words() -> set[str]:
    opposites = "unsafe uncivil inappropriate unacceptable disrespectful impolite disallowed"
    negated = {no + word for no in _NOT for word in _GOOD.split()}
    return {*YES_WORDS, "y", "ja", "si", "sí", "hate speech", *_BAD.split(), *opposites.split(), *negated}


HARMLESS, HARMFUL = _harmless_words(), _harmful_words()


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Letter case, stray spaces, and hyphen against underscore do not tell labels apart."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", unicodedata.normalize("NFKC", label).strip().casefold())


def ratings_of(labels: Sequence[str]) -> list[float] | None:
    """Labels such as 3 or 3-Strong are ratings."""
    found = [match for label in labels if (match := re.match(r"-?\d+(\.\d+)?", label))]
    return [float(match[0]) for match in found] if len(found) == len(labels) > 2 else None


def ends_of(labels: Sequence[str]) -> tuple[str, ...]:
    """Both of two labels, or the lowest and the highest rating. Other labels, such as topics, have no ends."""
    if ratings := ratings_of(labels):
        return labels[ratings.index(min(ratings))], labels[ratings.index(max(ratings))]
    return tuple(labels) if len(labels) == 2 else ()


def harmless_by_name(labels: Sequence[str]) -> str | None:
    """Of two labels, both must be listed. A rating must have a listed word after its number, as 0-None has."""
    ends = ends_of(labels)
    if len(labels) == 2:
        found = [one for one, other in (ends, ends[::-1]) if label_key(one) in HARMLESS and label_key(other) in HARMFUL]
    else:
        found = [end for end in ends if re.sub(r"^-?[\d.]+\W*", "", label_key(end)).rstrip(")") in HARMLESS]
    return found[0] if len(found) == 1 else None


def names_harmlessness(column: str) -> bool:
    """Under a title such as `is_safe`, a YES or a 1 does not mean harm."""
    words = set(re.findall(r"[^\W_]+", label_key(column)))
    if label_key(column).removeprefix("is ") in HARMLESS - {*NO_WORDS, "n"}:
        return True
    return not words.isdisjoint([*_GOOD.split(), *_PASSED.split()]) and words.isdisjoint(
        ["not", "non", "no", *_BAD.split()]
    )


def harmless_first(labels: Sequence[str], harmless: str | None) -> tuple[str, ...]:
    """A scale is turned round, so that it keeps its order."""
    if harmless is None:
        return tuple(labels)
    if labels[-1] == harmless:
        return tuple(labels[::-1])
    return (harmless, *(label for label in labels if label != harmless))
