"""What a user has added to a model card, such as a licence or a credit for data, and how it enters a new card.

A card must describe the model that lies beside it, so every new model gets a new card. A line of the earlier card is
the user's unless the card's template, `card.md.jinja`, could have written it. So if a line of the template is reworded,
its old wording must go into the comment at the template's end, or it passes for the user's in existing cards.

A generated card has the `MARKER` line. A card without that line is **final**, and is published as it is. A final card
with hardly any sentence of the template is **handwritten**, and is never replaced.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from .migrations import CARD_MARKER_START

logger = logging.getLogger(__name__)

TEMPLATE = Path(__file__).with_name("card.md.jinja")
MARKER = "<!-- Written by sixvotes. What you add is kept. Remove this line to publish the card exactly as it is. -->"
_FRONT_MATTER = re.compile(r"\A\s*---\n(.*?)^---[ \t]*$", re.S | re.M)
_GENERATED_METADATA = ("pipeline_tag", "library_name", "base_model", "model-index")
GENERATED_TAGS = ["sixvotes", "annotator-disagreement"]  # of every card that `publishing/card.py` writes
# A block is a fenced listing, a table or a line.
_BLOCK = re.compile(r"^```.*?^```[ \t]*$|^\|[^\n]*(?:\n\|[^\n]*)*|^[^\n]*$", re.S | re.M)
# A part of a template's line that varies: an inline `if` or `for` with its content, a value, or any other tag.
_PLACEHOLDER = re.compile(r"\{% (?:if|for) .*?\{% end(?:if|for) \+?%\}|\{\{.*?\}\}|\{%.*?%\}")
_EXAMPLE_POST = "Women are too emotional to run a company."  # every generated Python listing has it
_LAST_SECTION = "## Intended use and limits"  # of the template


class _Block(NamedTuple):
    text: str
    section: str  # the last generated `##` heading above it, or "" at the top
    is_generated: bool


def _split_front_matter(card: str) -> tuple[dict[str, Any], str]:
    """Return a card's metadata and its body. Front matter that is no YAML mapping stays in the body, and so is kept."""
    found = _FRONT_MATTER.match(card)
    if not found:
        return {}, card
    try:
        metadata = yaml.safe_load(found[1]) or {}
    except yaml.YAMLError:
        return {}, card
    return (metadata, card[found.end() :]) if isinstance(metadata, dict) else ({}, card)


def _read_card(path: Path) -> tuple[dict[str, Any], str]:
    """Return the metadata and the body of a card. Both are empty if there is no such file."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return _split_front_matter(text)


@cache
def _template_lines() -> re.Pattern[str]:
    """Return a pattern for any line that the template can give.

    A template line without a fixed word is left out, since its placeholders would match a user's lines too.
    """
    patterns = []
    for line in TEMPLATE.read_text(encoding="utf-8").splitlines():
        literals = _PLACEHOLDER.split(line)
        if re.search("[A-Za-z]{4}", "".join(literals)):
            patterns.append(".*".join(map(re.escape, literals)))
    return re.compile("|".join(patterns))


def _is_generated(block: str, heading: str) -> bool:
    """Tell whether sixvotes wrote a block that stands under this heading. A table is known by its header."""
    if block.startswith("```"):
        return _EXAMPLE_POST in block or (heading == "## Recipe" and block.startswith("```yaml"))
    is_title = block.startswith("# ") and not heading
    first_line = block.partition("\n")[0]
    return is_title or block.startswith(CARD_MARKER_START) or bool(_template_lines().fullmatch(first_line))


def _blocks(body: str) -> Iterator[_Block]:
    """Split a card's body into blocks. An empty line is a block too."""
    section = heading = ""
    for found in _BLOCK.finditer(body):
        text = found[0].rstrip()
        is_generated = _is_generated(text, heading)
        if text.startswith("#"):
            heading = text
        if is_generated and text.startswith("## "):
            section = text
        yield _Block(text, section, is_generated)


def card_metadata(path: Path) -> dict[str, Any]:
    """Return the front matter of a card, which need not exist."""
    metadata, _ = _read_card(path)
    return metadata


def is_handwritten(path: Path) -> bool:
    """Tell whether a person wrote the whole README. The Hub's first one holds only metadata, and is no card."""
    _, body = _read_card(path)
    generated_sentences = sum(block.is_generated and block.text.endswith(".") for block in _blocks(body))
    return is_final(path) and generated_sentences < 2


def is_final(path: Path) -> bool:
    """Tell whether the user wants the README published as it is, which a body without the marker says."""
    _, body = _read_card(path)
    return bool(body.strip()) and CARD_MARKER_START not in body


@dataclass
class CardEdits:
    """A user's additions to earlier cards. It is false if there are none."""

    metadata: dict[str, Any] = field(default_factory=dict)
    paragraphs: dict[str, list[str]] = field(default_factory=dict)  # by the section in which they stood

    @staticmethod
    def read(paths: Iterable[Path]) -> "CardEdits":
        """Collect the edits of these cards, which need not exist. Where their metadata differs, the first counts."""
        edits = CardEdits()
        for path in paths:
            metadata, body = _read_card(path)
            added = {key: value for key, value in metadata.items() if key not in _GENERATED_METADATA}
            if added.get("tags") == GENERATED_TAGS:
                del added["tags"]
            edits.metadata = added | edits.metadata
            if "license" in added and added["license"] != edits.metadata["license"]:
                logger.warning("warning: %s names another licence than the new card does. Check which applies.", path)
            if is_handwritten(path):  # it is quoted, since any figures in it are those of another model
                quoted = "\n".join(f"> {line}".rstrip() for line in body.strip().splitlines())
                edits._add(_LAST_SECTION, f"## From the card of a model that this one was made from\n\n{quoted}")
            else:
                edits._add_paragraphs(body)
        if not edits:  # then the languages are taken to be generated too, and to describe the earlier model
            edits.metadata = {}
        return edits

    def _add_paragraphs(self, body: str) -> None:
        """Add each run of the user's blocks as a paragraph. An empty line or a generated block ends a run."""
        for is_users, run in groupby(_blocks(body), lambda block: bool(block.text) and not block.is_generated):
            if is_users:
                blocks = list(run)
                self._add(blocks[0].section, "\n".join(block.text for block in blocks))

    def _add(self, section: str, paragraph: str) -> None:
        """Add a paragraph unless the section has it, either as one entry or as several entries in a row."""
        known = self.paragraphs.setdefault(section, [])
        if f"\n\n{paragraph}\n\n" not in "\n\n".join(["", *known, ""]):
            known.append(paragraph)

    def added_to(self, card: str) -> str:
        """Return a generated card with the edits that it lacks, each at the end of its section."""
        metadata, body = _split_front_matter(card)
        tags = self.metadata.get("tags")
        if isinstance(tags, list):
            metadata["tags"] = list(dict.fromkeys([*metadata.get("tags", ()), *map(str, tags)]))
        metadata |= {key: value for key, value in self.metadata.items() if key not in metadata}
        front_matter = yaml.safe_dump(metadata, allow_unicode=True, sort_keys=False)

        text_by_section = defaultdict(str, {"": ""})  # the top of the card comes first, even if it is empty
        for block in _blocks(body):
            text_by_section[block.section] += block.text + "\n"
        parts = []
        for section in text_by_section | self.paragraphs:  # a section that the new card lacks comes last
            text = text_by_section[section]
            parts.append(text.strip("\n"))
            parts += [paragraph for paragraph in self.paragraphs.get(section, ()) if f"\n{paragraph}\n" not in text]
        return f"---\n{front_matter}---\n" + "\n\n".join(filter(None, parts)) + "\n"

    def __bool__(self) -> bool:
        return bool(self.paragraphs or self.metadata.keys() - {"language"})  # a generated card has languages too
