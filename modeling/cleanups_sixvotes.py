"""The text clean-ups, as normalizers: they are saved with the tokenizer, and offsets still point into the raw text.

A **clean-up** is a value of `--cleanup`. It is a list of **steps**, each of which is a normalizer or a `Rule`. The
patterns are for the Oniguruma engine of `tokenizers`, not for Python's `re`. In them, `[A&&[^B]]` means A without B. A
replacement is plain text, so a pattern matches only what is replaced, and tests its surroundings with look-arounds.

A stored model's `tokenizer.json` holds the steps that it was trained with, and its config holds their number. A change
here therefore reaches only new models, but `storage/migrations.py` rebuilds the clean-ups of older TF-IDF models from
`CLEANUPS`, `LETTER`, `SMALL_CAPITALS` and `after_letter`, and those models must keep their scores.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from string import ascii_lowercase

from tokenizers import Regex, normalizers

Rule = tuple[str, str]  # a pattern and its replacement
Cleanups = dict[str, list[Rule | normalizers.Normalizer]]  # each clean-up's steps, by its name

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
LEET = {"a": "4", "e": "3", "i": "1", "o": "0", "s": "5$", "t": "7"}  # the signs that may stand for each letter
# These scripts put no space after a link or a name.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED += r"\x{3000}-\x{303F}\x{FF00}-\x{FFEF}"  # their punctuation
# `@ana_99`, and of `@bob死ね` only `@bob`.
_NAME = rf"@[\w&&[^{_UNSPACED}]]+"
# `https://t.co/a1` and `www.example.com`, but not `www.you-fool` or `awww.so.cute`.
_LINK = rf"(?i:https?://|(?<![{LETTER}\d])www\.(?=[\w-]+\.\w))[^\s{_UNSPACED}]+"


def after_letter(between: str) -> str:
    """Return a pattern that holds just after a Latin letter and one to five characters of the class `between`.

    With `[0-9]`, it holds after the 4 and after the 7 of `h47`. A look-behind needs a fixed length, so there is one
    for each count.
    """
    return "|".join(f"(?<={LETTER}{between * count})" for count in range(1, 6))


def _look_alikes() -> Iterator[Rule]:
    """Turn what a reader takes for a plain Latin letter into one. Accents, digits, signs and other scripts stay."""
    follows_letter = r"(?<=[\p{Latin}\p{Cyrillic}\p{Greek} ])"
    # Styled letters, those in black circles and squares, and small capitals: `ⓦⓞmen` becomes `women`.
    for place, letter in enumerate(ascii_lowercase):
        styled = "".join(sign for sign in _STYLED if unicodedata.normalize("NFKC", sign).lower() == letter)
        yield f"[{styled}{chr(0x1F150 + place)}{chr(0x1F170 + place)}{SMALL_CAPITALS.get(letter, '')}]", letter
    # Invisible characters: `wo<U+200B>men` becomes `women`. Within emoji, Persian and Thai they have a use, and stay.
    yield follows_letter + r"[\p{Cf}\x{034F}\x{115F}\x{1160}\x{3164}]+", ""
    # Three or more accents on one letter, and any lines or frames: the struck-out `w<U+0336>omen` becomes `women`.
    yield follows_letter + r"(?:\p{M}{3,}|[\x{0305}\x{0332}-\x{0338}\x{20D0}-\x{20F0}]+)", ""
    # A run of look-alikes becomes Latin if it touches a Latin letter, and no other Cyrillic or Greek letter. So with a
    # Cyrillic o, `w<U+043E>men` becomes `women`. The Russian `мода` stays, as does a Russian ending on a Latin name.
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
    # A gap goes if it is the first, second or third gap among four single letters, so `before` of them precede it.
    # `w o m e n` becomes `women` and `s.i.l.l.y` becomes `silly`, but `u r a` stays.
    places = (
        f"(?<={(LETTER + gap) * before})(?<!{word}{(LETTER + gap) * before})"
        f"(?={LETTER}(?:{gap}{LETTER}){{{3 - before}}}(?!{word}))"
        for before in (1, 2, 3)
    )
    yield f"{gap}(?:{'|'.join(places)})", ""
    yield f"(?<={LETTER})@(?={LETTER})", "a"  # `b@d` becomes `bad`
    digit = f"[{''.join(LEET.values())}]"
    # After a letter, unless a digit that is no leet ends the run: `h473` becomes `hate`, but `covid19` stays.
    inside = rf"(?:{after_letter(digit)})(?={digit}{{0,5}}(?!\p{{N}}))"
    # Before three letters, or one or two and more leet: `5illy` becomes `silly`, and `7h15` becomes `this`. Straight
    # after a digit that is no leet, the sign is part of a number, so `25min` stays.
    leading = rf"(?<![2689].)(?={digit}{{0,2}}{LETTER}(?:{digit}|{LETTER}(?:{LETTER}|{digit})))"
    for letter, signs in LEET.items():
        yield f"[{signs}](?:{inside}|{leading})", letter


# They are applied in this order, whatever the order in which the user names them.
CLEANUPS: Cleanups = {
    "look_alikes": [normalizers.NFC(), *_look_alikes()],
    "entities": [("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#39;", "'"), ("&amp;", "&")],
    "urls": [(f" ?{_LINK}", "")],  # `see https://t.co/a1 now` becomes `see now`
    "usernames": [(rf"(?<!\w){_NAME} ?", "")],  # `@ana hi` becomes `hi`, but an address such as `x@y.org` stays
    "collapse_usernames": [(rf"(?<!\w){_NAME}(?:\s+{_NAME})*", "@user")],  # `@ana @bob hi` becomes `@user hi`
    "spelling": [*_spelling()],  # no default, since it cannot tell leet from a road: `A55` becomes `ass`
    "case": [normalizers.Lowercase()],
    # `it's $5!` becomes `its 5`. Symbols include emoji, and the three code points are invisible parts of emoji.
    "punctuation": [(r"[\p{P}\p{S}\x{200D}\x{20E3}\x{FE0F}]", "")],
}


@cache
def _compiled(pattern: str, replacement: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), replacement)


def cleanup_steps(cleanup: Sequence[str], rules: Cleanups = CLEANUPS) -> list[normalizers.Normalizer]:
    """Return the steps of the clean-ups that `cleanup` names, in the order of `rules`. Other names are ignored."""
    steps = []
    for name in rules:
        if name in cleanup:
            for step in rules[name]:
                steps.append(_compiled(*step) if isinstance(step, tuple) else step)
    return steps


def cleaner(cleanup: Sequence[str], rules: Cleanups = CLEANUPS) -> normalizers.Normalizer:
    """Join the `cleanup_steps` into one normalizer, whose `normalize_str` cleans a text."""
    return normalizers.Sequence(cleanup_steps(cleanup, rules))
