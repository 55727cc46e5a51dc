"""What a user has added to a model card, such as her licence and her data's credit, and how it enters a new card.

A card must describe the model that lies beside it, so every new model gets a new card. A line of the earlier card is
the user's unless the card's template could have written it.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

logger = logging.getLogger(__name__)

TEMPLATE = Path(__file__).with_name("card.md.jinja")
MARKER = "<!-- Written by sixvotes. What you add is kept. Remove this line to publish the card exactly as it is. -->"
_ANY_MARKER = "<!-- Written by sixvotes."
_FRONT_MATTER = re.compile(r"\A\s*---\n(.*?)^---[ \t]*$", re.S | re.M)
_OUR_METADATA = ("pipeline_tag", "library_name", "base_model", "model-index")
# A block is a fenced listing, a table or a line.
_BLOCK = re.compile(r"^```.*?^```[ \t]*$|^\|[^\n]*(?:\n\|[^\n]*)*|^[^\n]*$", re.S | re.M)
_PLACEHOLDER = re.compile(r"\{% (?:if|for) .*?\{% end(?:if|for) \+?%\}|\{\{.*?\}\}|\{%.*?%\}")
_EXAMPLE_POST = "Women are too emotional to run a company."
_LAST_SECTION = "## Intended use and limits"


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def _split(card: str) -> tuple[dict[str, Any], str]:
    """Return a card's metadata and its body."""
    found = _FRONT_MATTER.match(card)
    if not found:
        return {}, card
    try:
        metadata = yaml.safe_load(found[1])
    except yaml.YAMLError:
        metadata = None
    return metadata if isinstance(metadata, dict) else {}, card[found.end() :]


@cache
def _template_lines() -> re.Pattern[str]:
    """Return a pattern for the template's lines that have words of their own."""
    patterns = []
    for line in TEMPLATE.read_text(encoding="utf-8").splitlines():
        literals = _PLACEHOLDER.split(line)
        if re.search("[A-Za-z]{4}", "".join(literals)):
            patterns.append(".*".join(map(re.escape, literals)))
    return re.compile("|".join(patterns))


def _is_ours(block: str, heading: str) -> bool:
    """Tell whether sixvotes wrote a block that stands under this heading. A table is known by its header."""
    if block.startswith("```"):
        return _EXAMPLE_POST in block or (heading == "## Recipe" and block.startswith("```yaml"))
    is_title = block.startswith("# ") and not heading
    return is_title or block.startswith(_ANY_MARKER) or bool(_template_lines().fullmatch(block.partition("\n")[0]))


def _blocks(body: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each block's section, which is the last of our headings above it; the block; and whether it is ours."""
    section = heading = ""
    for found in _BLOCK.finditer(body):
        block = found[0].rstrip()
        is_ours = _is_ours(block, heading)
        if block.startswith("#"):
            heading = block
        if is_ours and block.startswith("## "):
            section = block
        yield section, block, is_ours


def card_metadata(path: Path) -> dict[str, Any]:
    """Return the front matter of a card, which need not exist."""
    return _split(_text_of(path))[0]


def is_handwritten(path: Path) -> bool:
    """Tell whether a person wrote the whole README. The Hub's first one holds only metadata, and is no card."""
    body = _split(_text_of(path))[1]
    our_sentences = [block for _, block, is_ours in _blocks(body) if is_ours and block.endswith(".")]
    return bool(body.strip()) and _ANY_MARKER not in body and len(our_sentences) < 2


def is_final(path: Path) -> bool:
    """Tell whether the user wants the README published as it is: she wrote it, or removed the marker."""
    body = _split(_text_of(path))[1]
    return bool(body.strip()) and _ANY_MARKER not in body


@dataclass
class CardEdits:
    metadata: dict[str, Any] = field(default_factory=dict)
    paragraphs: dict[str, list[str]] = field(default_factory=dict)  # by the section in which they stood

    @staticmethod
    def read(paths: Iterable[Path]) -> "CardEdits":
        """Collect the edits of these cards, which need not exist. Where their metadata differs, the first counts."""
        edits = CardEdits()
        for path in paths:
            metadata, body = _split(_text_of(path))
            theirs = {key: value for key, value in metadata.items() if key not in _OUR_METADATA}
            edits.metadata = theirs | edits.metadata
            if "license" in theirs and theirs["license"] != edits.metadata["license"]:
                logger.warning("warning: %s names another licence than the new card does. Check which applies.", path)
            if is_handwritten(path):  # any figures in it are those of its own model
                quoted = "\n".join(f"> {line}".rstrip() for line in body.strip().splitlines())
                edits._add(_LAST_SECTION, f"## From the card of a model that this one was made from\n\n{quoted}")
            else:
                edits._add_paragraphs(body)
        if not edits:  # in a card that nobody has touched, these describe the earlier model
            edits.metadata = {}
        return edits

    def _add_paragraphs(self, body: str) -> None:
        lines: list[str] = []
        place = ""
        for section, block, is_ours in [*_blocks(body), ("", "", True)]:
            if block and not is_ours:
                lines.append(block)
                place = section
            elif lines:
                self._add(place, "\n".join(lines))
                lines = []

    def _add(self, section: str, paragraph: str) -> None:
        known = self.paragraphs.setdefault(section, [])
        if f"\n\n{paragraph}\n\n" not in "\n\n".join(["", *known, ""]):
            known.append(paragraph)

    def added_to(self, card: str) -> str:
        """Return a generated card with the edits that it lacks, each at the end of its section."""
        metadata, body = _split(card)
        tags = self.metadata.get("tags")
        if isinstance(tags, list):
            metadata["tags"] = list(dict.fromkeys([*metadata.get("tags", ()), *map(str, tags)]))
        metadata |= {key: value for key, value in self.metadata.items() if key not in metadata}
        sections = {"": ""}
        for section, block, _ in _blocks(body):
            sections[section] = sections.get(section, "") + block + "\n"
        parts = []
        for section in sections | self.paragraphs:
            text = sections.get(section, "")
            new = [paragraph for paragraph in self.paragraphs.get(section, ()) if f"\n{paragraph}\n" not in text]
            parts += [text.strip("\n"), *new]
        front_matter = yaml.safe_dump(metadata, allow_unicode=True, sort_keys=False)
        return f"---\n{front_matter}---\n" + "\n\n".join(filter(None, parts)) + "\n"

    def __bool__(self) -> bool:
        return bool(self.paragraphs or self.metadata.keys() - {"tags", "language"})
