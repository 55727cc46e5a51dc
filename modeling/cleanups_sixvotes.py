"""The text clean-ups, as normalizers: they are saved with the tokenizer, and offsets still point into the raw text."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from tokenizers import Regex, normalizers

Rule = tuple[str, str]  # a pattern and its replacement

LETTER = r"\p{Latin}"
# Cyrillic and Greek letters, and the Latin ones for which they pass.
LOOK_ALIKES = dict(
    zip(
        "асԁеһіјкорԛѕԝхуαικνορυАВСЕНІЈКМОРЅТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
        "acdehijkopqswxyaikvopuABCEHIJKMOPSTXYABEZHIKMNOPTYX",
        strict=True,
    )
)
SMALL_CAPITALS = dict(zip("abcdefghijklmnopqrstuvwyz", "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢ", strict=True))
LEET = {"a": "4", "e": "3", "i": "1", "o": "0", "s": "5$", "t": "7"}


def _after_letter(between: str) -> str:
    """Up to four characters after one. A look-behind must have a fixed length."""
    return "|".join(f"(?<={LETTER}{between * count})" for count in range(1, 6))


def _look_alikes() -> Iterator[Rule]:
    """Only in a word with a Latin letter, so that Russian and Greek stay as they are."""
    yield r"[\p{Cf}\x{115F}\x{1160}&&[^\x{200C}\x{200D}]]+", ""
    yield r"(?<=[\p{Latin}\p{Cyrillic}\p{Greek} ])[\p{M}\x{200C}\x{200D}]+", ""  # emoji and Persian need theirs
    for place, letter in enumerate(ascii_uppercase):  # letters in black circles and squares, which NFKC leaves
        yield f"[{chr(0x1F150 + place)}{chr(0x1F170 + place)}{SMALL_CAPITALS.get(letter.lower(), '')}]", letter.lower()
    foreign = f"[{''.join(LOOK_ALIKES)}]"
    for letter in sorted(set(LOOK_ALIKES.values())):
        own = "".join(other for other, latin in LOOK_ALIKES.items() if latin == letter)
        yield f"[{own}](?:(?={foreign}{{0,20}}{LETTER})|{_after_letter(foreign)})", letter


def _spelling() -> Iterator[Rule]:
    """Four or more single letters become a word, and digits in a word become letters. `1st` and `50kg` stay."""
    gap, word = r"[ .*_\-]", r"[\p{L}\p{N}'\x{2019}]"
    places = (
        f"(?<={(LETTER + gap) * before})(?<!{word}{(LETTER + gap) * before})"
        f"(?={LETTER}(?:{gap}{LETTER}){{{3 - before}}}(?!{word}))"
        for before in (1, 2, 3)
    )
    yield f"{gap}(?:{'|'.join(places)})", ""
    yield f"(?<={LETTER})@(?={LETTER})", "a"
    digit = f"[{''.join(LEET.values())}]"
    inside = rf"(?:{_after_letter(digit)})(?={digit}{{0,5}}(?!\p{{N}}))"
    leading = rf"(?<![2689].)(?={digit}{{0,2}}{LETTER}(?:{digit}|{LETTER}(?:{LETTER}|{digit})))"
    for letter, own in LEET.items():
        yield f"[{own}](?:{inside}|{leading})", letter


# Applied in this order. A stored tokenizer is told from its clean-ups by their number of steps, so none may change.
CLEANUPS: dict[str, list[Rule | normalizers.Normalizer]] = {
    "look_alikes": [normalizers.NFKC(), *_look_alikes()],
    "entities": [("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#39;", "'"), ("&amp;", "&")],
    "urls": [(r" ?(?i:https?://|\bwww\.)\S+", "")],
    "usernames": [(r"(?<!\w)@\w+ ?", "")],
    "collapse_usernames": [(r"(?<!\w)@\w+(?:\s+@\w+)*", "@user")],
    "spelling": [*_spelling()],
    "case": [normalizers.Lowercase()],
    "punctuation": [(r"[\p{P}\p{S}\x{200D}\x{20E3}\x{FE0F}]", "")],  # symbols include emoji
}


def cleanup_steps(cleanup: Sequence[str]) -> list[normalizers.Normalizer]:
    return [
        normalizers.Replace(Regex(step[0]), step[1]) if isinstance(step, tuple) else step
        for name, steps in CLEANUPS.items()
        if name in cleanup
        for step in steps
    ]


def cleaner(cleanup: Sequence[str]) -> normalizers.Normalizer:
    return normalizers.Sequence(cleanup_steps(cleanup))
