"""Self-contained HTML pages, and the parts of an explanation that they share with the terminal.

A page quotes posts, so whatever a template prints is escaped. `templates/base.html` forbids scripts and outside files,
so styles and images must be embedded.

Here and in the templates, a `post` is an `attributions.Explanation` and a `word` is a `Word`, each as a dict with the
same keys.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

# Every heat map of a short post has this one scale of absolute attributions, so that its colours compare across posts.
FAINTEST = 0.01  # A word is shaded from here on.
STRONG = 0.05  # From here on, a page also shows its number, and a terminal underlines it.
FULL = 0.4  # From here on, it has the darkest shade.
SHORT_POST_WORDS = 40


def spaced(text: str, words: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the white space before each word of the text, and the word. In Chinese, for one, that space is empty."""
    end = words[0]["start"] if words else 0
    for word in words:
        yield text[end : word["start"]], word
        end = word["end"]


def magnification(post: Mapping[str, Any]) -> int:
    """Return how many times stronger a post's words are shaded, since a long post shares its score among many."""
    read_words = sum(word["is_read"] for word in post["words"] + post["context_words"])
    return max(read_words // SHORT_POST_WORDS, 1)


def verdict(post: Mapping[str, Any], task: str) -> tuple[str, str]:
    """Return a sentence with the model's answer to an explained post, and a sentence on the score that is explained."""
    if not post["words"]:
        return f"{task}: no answer.", "The post has no text."
    answer = post["answer"]
    label = post["label"]
    labels = answer["label"] if isinstance(answer["label"], str) else ", ".join(answer["label"])
    action = f" Action: {answer['action']}." if "action" in answer else ""
    scores = f"The score for {label} is {answer['scores'][label]:.3f}"
    if abs(answer["scores"][label] - post["score"]) > 1e-6:  # the model's decoding gives no probabilities
        scores += f", from an expected share of {post['score']:.3f}"
    return f"{task}: {labels}.{action}", f"{scores}. With every word masked, it is {post['baseline_score']:.3f}."


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def render(template: str, **values: Any) -> str:
    """Fill in a file of `templates/` with these values, and return the page."""
    environment = jinja2.Environment(
        # The package's root has `pages.css`.
        loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), Path(__file__).parents[1]]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        spaced=spaced, verdict=verdict, magnification=magnification, FAINTEST=FAINTEST, STRONG=STRONG, FULL=FULL
    )
    environment.filters["figure"] = _figure
    return environment.get_template(template).render(**values)
