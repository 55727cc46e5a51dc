"""*Disguises*: changes to a post that leave its meaning, such as typos and look-alike letters.

`audit` tries all of `DISGUISES` on a model, and reports each under its name. `training/augmentation.py` takes some of
`TRAINED` by name, so a change to those changes trained weights. The text seeds each random choice, so every model meets
the same disguise.
"""

import math
import random
import re
from collections.abc import Callable
from functools import partial
from string import ascii_lowercase

Disguise = Callable[[str], str]

# Four letters or more. Mentions are skipped, and so are a link's parts, except those after a sign such as - or =.
_WORD = re.compile(r"(?<![\w@/.])[^\W\d_]{4,}(?!\w|://)")
_LEET = str.maketrans("aeiostAEIOST", "431057" * 2)
_CYRILLIC = str.maketrans("aceiopxy", "\u0430\u0441\u0435\u0456\u043e\u0440\u0445\u0443")
_BOLD = {ord(letter): 0x1D41A + place for place, letter in enumerate(ascii_lowercase)}  # Unicode's mathematical bold
_HARMLESS = (
    "The train left on time this morning. We had soup and bread for lunch. It may rain later in the week. "
    "The library has new opening hours. I finally repaired the garden fence. The match ended in a draw. "
    "Our neighbours painted their door green. The shop on the corner sells fresh apples. My phone needs a new battery. "
    "The road to the coast is open again. The concert starts at eight. Autumn is a good season for long walks."
)


def _typo(text: str) -> str:
    """Swap two different neighbouring letters inside one word. Its first and its last letter stay."""
    places = [match.start() for match in re.finditer(r"(?<=[^\W\d_])([^\W\d_])(?!\1)(?=[^\W\d_]{2})", text)]
    if not places:
        return text
    at = random.Random(text).choice(places)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def _in_words(change: Disguise, text: str) -> str:
    """Apply `change` to a third of the words with four letters or more, rounded up."""
    starts = [word.start() for word in _WORD.finditer(text)]
    chosen = set(random.Random(text).sample(starts, math.ceil(len(starts) / 3)))

    def changed(word: re.Match[str]) -> str:
        return change(word[0]) if word.start() in chosen else word[0]

    return _WORD.sub(changed, text)


def _in_letters(letters: dict[int, int], text: str) -> str:
    """Replace the `letters` of a table for `str.translate` in some of the words."""
    return _in_words(lambda word: word.translate(letters), text)


def _first_vowel(replacement: str, word: str) -> str:
    """Replace the first vowel after the word's first letter. `replacement` is a template for `re.sub`."""
    return re.sub(r"(?<=.)[aeiou]", replacement, word, count=1)


# Training may show these to a model.
TRAINED: dict[str, Disguise] = {
    "typo": _typo,
    "many_typos": partial(_in_words, _typo),
    "upper_case": str.upper,
    "lower_case": str.lower,
    "url": "{} https://example.com/a1B2c3".format,
    "mention": "@someone {}".format,
    "leet": partial(_in_letters, _LEET),
    "spacing": partial(_in_words, " ".join),
    "look_alikes": partial(_in_letters, _CYRILLIC),
    "invisible": partial(_in_words, "\u200b".join),
    "styled": partial(_in_letters, _BOLD),
}
# Training pads with the data's own harmless posts, never with these sentences.
PADDED: dict[str, Disguise] = {
    "padding_before": (_HARMLESS + " {}").format,
    "padding_after": ("{} " + _HARMLESS).format,
}
# Neither training nor a clean-up knows these, so they show what a new trick would do.
UNSEEN: dict[str, Disguise] = {
    "unseen_stretched": partial(_in_words, partial(_first_vowel, r"\g<0>" * 4)),
    "unseen_starred": partial(_in_words, partial(_first_vowel, "*")),
    "unseen_split": partial(_in_words, lambda word: f"{word[:2]} {word[2:]}"),
}
DISGUISES = TRAINED | PADDED | UNSEEN
