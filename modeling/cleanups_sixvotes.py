"""The text clean-ups, as normalizers: they are saved with the tokenizer, and offsets still point into the raw text."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from string import ascii_lowercase

from tokenizers import Regex, normalizers

Rule = tuple[str, str]  # a pattern and its replacement
Cleanups = dict[str, list[Rule | normalizers.Normalizer]]

LETTER = r"\p{Latin}"
# Cyrillic and Greek letters, and the Latin ones from which a reader cannot tell them.
LOOK_ALIKES = dict(
    zip(
        "асԁеһіјорԛѕԝхуοАВСЕНІЈКМОРЅТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
        "acdehijopqswxyoABCEHIJKMOPSTXYABEZHIKMNOPTYX",
        strict=True,
    )
)
SMALL_CAPITALS = dict(zip("abcdefghijklmnoprstuvwyz", "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ", strict=True))
# Mathematical, circled and squared letters, and the older signs that complete those alphabets.
_STYLED = [
    *map(chr, [*range(0x1D400, 0x1D6A4), *range(0x24B6, 0x24EA), *range(0x1F130, 0x1F14A)]),
    *"ℬℰℱℋℐℒℳℛℯℊℴℭℌℑℜℨℎ",
]
LEET = {"a": "4", "e": "3", "i": "1", "o": "0", "s": "5$", "t": "7"}
# These scripts put no space after a link or a name.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED += r"\x{3000}-\x{303F}\x{FF00}-\x{FFEF}"  # their punctuation
_NAME = rf"@[\w&&[^{_UNSPACED}]]+"
_LINK = rf"(?i:https?://|(?<![{LETTER}\d])www\.(?=[\w-]+\.\w))[^\s{_UNSPACED}]+"


def after_letter(between: str) -> str:
    """Match where a letter precedes, with up to four of `between` after it. A look-behind needs a fixed length."""
    return "|".join(f"(?<={LETTER}{between * count})" for count in range(1, 6))


def _look_alikes() -> Iterator[Rule]:
    """Turn what a reader takes for a plain Latin letter into one. Accents, digits, signs and other scripts stay."""
    follows_letter = r"(?<=[\p{Latin}\p{Cyrillic}\p{Greek} ])"
    for place, letter in enumerate(ascii_lowercase):
        styled = "".join(sign for sign in _STYLED if unicodedata.normalize("NFKC", sign).lower() == letter)
        yield f"[{styled}{chr(0x1F150 + place)}{chr(0x1F170 + place)}{SMALL_CAPITALS.get(letter, '')}]", letter
    yield follows_letter + r"[\p{Cf}\x{034F}\x{115F}\x{1160}\x{3164}]+", ""  # emoji, Persian and Thai need theirs
    yield follows_letter + r"(?:\p{M}{3,}|[\x{0305}\x{0332}-\x{0338}\x{20D0}-\x{20F0}]+)", ""  # heaps, and lines
    # Only where the rest of the word is Latin, so that Russian and Greek stay as they are.
    alike = f"[{''.join(LOOK_ALIKES)}]"
    unlike = rf"[\p{{Cyrillic}}\p{{Greek}}&&[^{''.join(LOOK_ALIKES)}]]"
    beside_latin = f"(?:(?={alike}{{0,20}}{LETTER})|{after_letter(alike)})"
    not_beside_unlike = f"(?!{alike}{{0,20}}{unlike})" + "".join(f"(?<!{unlike}{alike * n})" for n in range(1, 6))
    for letter in sorted(set(LOOK_ALIKES.values())):
        twins = "".join(other for other, latin in LOOK_ALIKES.items() if latin == letter)
        yield f"[{twins}]{beside_latin}{not_beside_unlike}", letter


def _spelling() -> Iterator[Rule]:
    """Join four or more single letters into a word, and turn digits in a word into letters. `1st` and `50kg` stay."""
    gap = r"[ .*_\-]"
    word = r"[\p{L}\p{N}'\x{2019}]"
    places = (
        f"(?<={(LETTER + gap) * before})(?<!{word}{(LETTER + gap) * before})"
        f"(?={LETTER}(?:{gap}{LETTER}){{{3 - before}}}(?!{word}))"
        for before in (1, 2, 3)
    )
    yield f"{gap}(?:{'|'.join(places)})", ""
    yield f"(?<={LETTER})@(?={LETTER})", "a"
    digit = f"[{''.join(LEET.values())}]"
    inside = rf"(?:{after_letter(digit)})(?={digit}{{0,5}}(?!\p{{N}}))"
    leading = rf"(?<![2689].)(?={digit}{{0,2}}{LETTER}(?:{digit}|{LETTER}(?:{LETTER}|{digit})))"
    for letter, signs in LEET.items():
        yield f"[{signs}](?:{inside}|{leading})", letter


# Applied in this order. A stored model keeps the rules that it was trained with, so these may change.
CLEANUPS: Cleanups = {
    "look_alikes": [normalizers.NFC(), *_look_alikes()],
    "entities": [("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#39;", "'"), ("&amp;", "&")],
    "urls": [(f" ?{_LINK}", "")],
    "usernames": [(rf"(?<!\w){_NAME} ?", "")],
    "collapse_usernames": [(rf"(?<!\w){_NAME}(?:\s+{_NAME})*", "@user")],
    "spelling": [*_spelling()],  # no default, since it cannot tell leet from a road: `A55` becomes `ass`
    "case": [normalizers.Lowercase()],
    "punctuation": [(r"[\p{P}\p{S}\x{200D}\x{20E3}\x{FE0F}]", "")],  # symbols include emoji
}


@cache
def _compiled(pattern: str, replacement: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), replacement)


def cleanup_steps(cleanup: Sequence[str], rules: Cleanups = CLEANUPS) -> list[normalizers.Normalizer]:
    steps = []
    for name in rules:
        if name in cleanup:
            for step in rules[name]:
                steps.append(_compiled(*step) if isinstance(step, tuple) else step)
    return steps


def cleaner(cleanup: Sequence[str], rules: Cleanups = CLEANUPS) -> normalizers.Normalizer:
    return normalizers.Sequence(cleanup_steps(cleanup, rules))
