"""Self-contained HTML pages. Everything that a template prints is escaped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2


def _heat(post: Mapping[str, Any], key: str, part: str) -> list[dict[str, Any]]:
    """Give each word its value, and a strength: that value as a share of the largest in the post."""
    largest = max((abs(word[key]) for word in post["words"] + post["context_words"]), default=0) or 1
    return [{"word": word["word"], "value": word[key], "strength": word[key] / largest} for word in post[part]]


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "heat": _heat,
        "figure": lambda value: "-" if value is None else f"{value:.3f}",
        "percent": lambda value: "-" if value is None else f"{value:.0%}",
    }
    return environment.get_template(template).render(**values)
