"""What `explain` reports, as data and as text: the words behind each post's score, and each class's attended tokens."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ..data_prep.corpus import Corpus
from ..data_prep.posts import Posts
from ..errors import SixvotesError
from ..inference.answering import likeliest_labels
from ..inference.backends.torch_backend import TorchPredictor
from ..inference.predictor import Predictor
from ..metrics.scheme import Bools, Ints
from ..modeling.modeling_sixvotes import showing_attention
from .attributions import KEPT_TOKENS, TOLERANCE, explain, progress_bar
from .pages import FAINTEST, STRONG, magnification, spaced, verdict
from .terminal import printable, table

logger = logging.getLogger(__name__)

TOP_WORDS, TOP_TOKENS = 8, 10


def _pieces_and_posts(predictor: TorchPredictor, posts: Posts) -> tuple[list[list[int]], Ints]:
    """Return the token ids of each piece that the model reads, and the row of its post."""
    splitter = predictor.batcher.pieces
    pieces, owners = [], []
    encodings, _ = predictor.batcher.encode_whole(posts)
    for row, encoding in enumerate(encodings):
        ids = np.array(encoding.ids)
        by_piece = splitter.positions(encoding.ids) if splitter else [list(range(len(ids)))]
        pieces += [ids[places].tolist() for places in by_piece]
        owners += [row] * len(by_piece)
    return pieces, np.array(owners)


class ReceivedAttention:
    """The attention that each ordinary token of the posts receives, over layers, heads and the other positions.

    The measure favours the tokens of short posts, where fewer tokens share the attention.
    """

    def __init__(self, predictor: TorchPredictor, posts: Posts) -> None:
        self.tokenizer, encoder = predictor.tokenizer, predictor.model.encoder
        pieces, owners = _pieces_and_posts(predictor, posts)
        by_batch = []
        with showing_attention(encoder), torch.no_grad(), progress_bar("Measuring attention", len(pieces)) as bar:
            for batch in predictor.batcher.of_ids(pieces, min(predictor.budget, KEPT_TOKENS)):
                tensors = predictor.tensors(batch)
                mask = tensors["attention_mask"]
                layers = encoder(**tensors, output_attentions=True).attentions
                given = torch.stack([layer.mean(dim=1) for layer in layers]).mean(dim=0) * mask[:, :, None]
                received = given.sum(dim=1) - given.diagonal(dim1=1, dim2=2)
                received = received / (mask.sum(dim=1, keepdim=True) - 1).clamp_min(1)
                is_ordinary = ~np.isin(batch.input_ids, predictor.config.special_token_ids)
                rows = owners[batch.rows][is_ordinary.nonzero()[0]]
                by_batch.append((rows, batch.input_ids[is_ordinary], received.float().cpu().numpy()[is_ordinary]))
                bar.update(len(batch.rows))
        self.rows, self.tokens, self.attention = map(np.concatenate, zip(*by_batch, strict=True))

    @staticmethod
    def exists_in(predictor: TorchPredictor) -> bool:
        return hasattr(predictor.model.encoder, "set_attn_implementation")

    def by_class(self, classes: Sequence[str], members: Bools, min_count: int = 5) -> dict[str, Any]:
        """List each class's most attended tokens. `members` has a row per post and a column per class."""
        found = {}
        for label, has_label in zip(classes, members.T, strict=True):
            in_class = has_label[self.rows]
            tokens, places, counts = np.unique(self.tokens[in_class], return_inverse=True, return_counts=True)
            means = np.bincount(places, self.attention[in_class], minlength=len(tokens)) / counts
            ranked = [at for at in np.argsort(-means, kind="stable") if counts[at] >= min_count][:TOP_TOKENS]
            found[label] = [
                {"token": self._shown(int(tokens[at])), "attention": float(means[at]), "count": int(counts[at])}
                for at in ranked
            ]
        return found

    def _shown(self, token: int) -> str:
        text = str(self.tokenizer.decode([token])).strip()
        return text if text and "\ufffd" not in text else str(self.tokenizer.convert_ids_to_tokens(token))


def explanation_report(
    predictor: Predictor, corpus: Corpus, task: str, label: str | None, method: str, limit: int, min_count: int | None
) -> dict[str, Any]:
    """Explain the first `limit` posts. Unless `min_count` is None, also list the attended tokens of all posts."""
    if not isinstance(predictor, TorchPredictor):
        raise SixvotesError("Only a single network can be explained: an encoder, an LSTM, or an ensemble's member.")
    ids, posts = corpus.ids[:limit], corpus.posts[:limit]
    if len(corpus) > limit:
        logger.info("Explaining the first %d of %d posts. --limit changes that.", limit, len(corpus))
    explanations = explain(predictor, posts, task, [label] * len(posts) if label else (), method)
    if rough := sum(explanation.completeness_error > TOLERANCE for explanation in explanations):
        logger.warning("warning: for %d posts the attributions miss the change in score by over 5%%.", rough)
    explained = [{"id": key, **asdict(explanation)} for key, explanation in zip(ids, explanations, strict=True)]
    report = {"task": task, "method": method, "posts": explained}
    if min_count is None or not ReceivedAttention.exists_in(predictor):
        return report
    if task in corpus.gold:
        classes, members = corpus.tasks[task].classes, corpus.gold[task].hard
    else:
        logger.info("Predicting %d posts, to sort them into classes.", len(corpus))
        classes = predictor.rules[task].task.classes
        members = likeliest_labels(task, predictor.forecast(corpus.posts), predictor.rules)
    return report | {
        "attended_tokens": ReceivedAttention(predictor, corpus.posts).by_class(classes, members, min_count),
        "classes_from": "gold" if task in corpus.gold else "predictions",
    }


def _marked(whole: str, words: Sequence[Mapping[str, Any]], times: int, colour: bool) -> str:
    """Join the words of a text. With `colour`, a word is red if it raises the score and blue if it lowers it."""
    line = ""
    for space, word in spaced(whole, words):
        size = abs(word["attribution"]) * times
        text = printable(word["word"])
        style = ("31" if word["attribution"] > 0 else "34") + (";1;4" if size >= STRONG else "")
        line += " " if space else ""
        line += f"\x1b[{style}m{text}\x1b[0m" if colour and size >= FAINTEST else text
    return line


def _post_text(post: Mapping[str, Any], task: str, method: str, colour: bool) -> str:
    times = magnification(post)
    lines = [_marked(post["text"], post["words"], times, colour)]
    if post["context_words"]:
        lines.append("Context: " + _marked(post["context"], post["context_words"], times, colour))
    lines += map(printable, verdict(post, task))
    if post["truncated"]:
        lines.append(f"The {' and the '.join(post['unread'])} went unread, and could change the answer.")
    words = post["words"] + [word | {"word": f"{word['word']} (context)"} for word in post["context_words"]]
    strongest = sorted(words, key=lambda word: -abs(word["attribution"]))[:TOP_WORDS]
    rows = [[word["word"], f"{word['attribution']:+.3f}", word["pooling_weight"]] for word in strongest]
    headers = ["word", f"moves {post['label']} by", "pooling weight"]
    if method == "quick":
        rows, headers = [row[:2] for row in rows], headers[:2]
    else:
        lines.append(f"Completeness error {post['completeness_error']:.1%}, in {post['steps']} steps.")
    return "\n".join([*lines, "", table(rows, headers)] if rows else lines)


def explanation_text(report: Mapping[str, Any], colour: bool) -> str:
    blocks = [_post_text(post, report["task"], report["method"], colour) for post in report["posts"]]
    if attended := report.get("attended_tokens"):
        listed = ([label, " ".join(token["token"] for token in tokens) or None] for label, tokens in attended.items())
        blocks.append(table(listed, [f"class, by the {report['classes_from']}", "most attended tokens"]))
    return "\n\n\n".join(blocks)
