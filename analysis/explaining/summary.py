"""What `explain` reports, as data and as text for a terminal."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...data_prep.corpus import Corpus
from ...inference.answering import answer
from ...inference.backends.torch_backend import TorchPredictor
from ..terminal import printable, table
from .attention import ReceivedAttention
from .attributions import TOLERANCE, explain

logger = logging.getLogger(__name__)

TOP_WORDS = 8


def explanation_report(
    predictor: TorchPredictor, posts: Corpus, task: str, label: str | None, limit: int, min_count: int | None
) -> dict[str, Any]:
    """Explain the first `limit` posts. Unless `min_count` is None, also list the attended tokens of all posts."""
    ids, texts = posts.ids[:limit], posts.posts[:limit]
    if len(posts) > limit:
        logger.info("Explaining the first %d of %d posts. --limit changes that.", limit, len(posts))
    explanations = explain(predictor, texts, task, [label] * len(texts) if label else None) if texts else []
    if rough := sum(explanation.completeness_error > TOLERANCE for explanation in explanations):
        logger.warning("warning: for %d posts the attributions miss the change in score by over 5%%.", rough)
    explained = [{"id": key, **asdict(explanation)} for key, explanation in zip(ids, explanations, strict=True)]
    report = {"task": task, "posts": explained}
    if min_count is None or not ReceivedAttention.exists_in(predictor):
        return report
    if task in posts.gold:
        classes, members = posts.tasks[task].classes, posts.gold[task].hard
    else:
        classes = predictor.rules[task].task.classes
        members = answer(predictor.forecast(posts.posts), predictor.rules, "probability")[task].labels  # type: ignore[assignment]
    attended = ReceivedAttention(predictor, posts.posts).by_class(classes, members, min_count)
    return report | {
        "attended_tokens": {name: [asdict(token) for token in tokens] for name, tokens in attended.items()},
        "classes_from": "gold" if task in posts.gold else "predictions",
    }


def _coloured(post: Mapping[str, Any], part: str) -> str:
    largest = max((abs(word["attribution"]) for word in post["words"] + post["context_words"]), default=0) or 1
    shown = []
    for word in post[part]:
        strength = word["attribution"] / largest
        style = ("31" if strength > 0 else "34") + (";1;4" if abs(strength) > 0.5 else "")
        shown.append(
            f"\x1b[{style}m{printable(word['word'])}\x1b[0m" if abs(strength) > 0.15 else printable(word["word"])
        )
    return " ".join(shown)


def explanation_text(report: Mapping[str, Any], colour: bool) -> str:
    blocks = []
    for post in report["posts"]:
        in_context = [word | {"word": f"{word['word']} (context)"} for word in post["context_words"]]
        strongest = sorted(post["words"] + in_context, key=lambda word: -abs(word["attribution"]))[:TOP_WORDS]
        summary = (
            f"{report['task']}: {post['label']} {post['score']:.3f}, from {post['baseline_score']:.3f} with every word "
            f"masked. Completeness error {post['completeness_error']:.1%}, in {post['steps']} steps."
        )
        if post["truncated"]:
            summary += " Part of it went unread."
        rows = ([word["word"], f"{word['attribution']:+.4f}", word["pooling_weight"]] for word in strongest)
        lines = [_coloured(post, "words") if colour else printable(post["text"])]
        if in_context:
            lines.append("Context: " + (_coloured(post, "context_words") if colour else printable(post["context"])))
        blocks.append("\n".join([*lines, printable(summary), table(rows, ["word", "attribution", "pooling weight"])]))
    if attended := report.get("attended_tokens"):
        listed = ([label, " ".join(token["token"] for token in tokens) or None] for label, tokens in attended.items())
        blocks.append(table(listed, [f"class, by the {report['classes_from']}", "most attended tokens"]))
    return "\n\n".join(blocks)
