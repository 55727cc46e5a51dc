"""Changes to a post that should leave the answer as it is."""

import random
import re
from collections.abc import Callable


def _typo(text: str) -> str:
    """Swap two different letters inside one word. The text seeds the choice, so every model gets the same typo."""
    places = [match.start() for match in re.finditer(r"(?<=[^\W\d_])([^\W\d_])(?!\1)(?=[^\W\d_]{2})", text)]
    if not places:
        return text
    at = random.Random(text).choice(places)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


CHANGES: dict[str, Callable[[str], str]] = {
    "typo": _typo,
    "upper_case": str.upper,
    "lower_case": str.lower,
    "url": lambda text: f"{text} https://example.com/a1B2c3",
    "mention": lambda text: f"@someone {text}",
}
