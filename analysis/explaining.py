"""What `explain` reports, as data and as text: the words behind each post's score, and each class's attended tokens.

`attributions.py` computes the words' parts. The attended tokens are a separate measure, `ReceivedAttention`. In the
report, a `post` is an `Explanation` and a `word` is a `Word` of that module, each as a dict with the same keys.
"""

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
from .attributions import MAX_BATCH_TOKENS, TOLERANCE, explain, progress_bar
from .pages import FAINTEST, STRONG, magnification, spaced, verdict
from .terminal import printable, table

logger = logging.getLogger(__name__)

TOP_WORDS = 8  # the words of a post that the terminal lists
TOP_TOKENS = 10  # the attended tokens that are listed for a class
# ANSI codes
_RED = "31"
_BLUE = "34"
_BOLD_UNDERLINED = "1;4"


def _pieces_and_posts(predictor: TorchPredictor, posts: Posts) -> tuple[list[list[int]], Ints]:
    """Return the token ids of each piece that the model reads at once, and [pieces] the index of its post in `posts`.

    Unless the model reads long posts whole, each post is one piece, which is cut to the model's length.
    """
    splitter = predictor.batcher.pieces
    pieces = []
    post_rows = []
    encodings, _ = predictor.batcher.encode_whole(posts)
    for row, encoding in enumerate(encodings):
        ids = np.array(encoding.ids)
        by_piece = splitter.positions(encoding.ids) if splitter else [list(range(len(ids)))]
        pieces += [ids[places].tolist() for places in by_piece]
        post_rows += [row] * len(by_piece)
    return pieces, np.array(post_rows)


def _received(layers: Sequence[torch.Tensor], mask: torch.Tensor) -> torch.Tensor:
    """Return [batch, tokens]: the mean attention that each token gets from the other tokens.

    Args:
        layers: Each layer's [batch, heads, queries, keys] attention.
        mask: [batch, tokens] It is 0 for padding.
    """
    attention = torch.stack([layer.mean(dim=1) for layer in layers]).mean(dim=0) * mask[:, :, None]
    from_others = attention.sum(dim=1) - attention.diagonal(dim1=1, dim2=2)
    others = (mask.sum(dim=1, keepdim=True) - 1).clamp_min(1)
    return from_others / others


class ReceivedAttention:
    """The mean attention that each token of some posts receives, over the layers, the heads and the other tokens.

    Special tokens are left out. The measure favours the tokens of short posts, where fewer tokens share the attention.
    Check `exists_in` before making one.

    Attributes:
        rows: [occurrences] For each occurrence of a token, the index of its post.
        tokens: [occurrences] The token's id.
        attention: [occurrences] The attention that it receives there.
    """

    def __init__(self, predictor: TorchPredictor, posts: Posts) -> None:
        self.tokenizer = predictor.tokenizer
        encoder = predictor.model.encoder
        pieces, post_rows = _pieces_and_posts(predictor, posts)
        by_batch = []
        with showing_attention(encoder), torch.no_grad(), progress_bar("Measuring attention", len(pieces)) as bar:
            for batch in predictor.batcher.of_ids(pieces, min(predictor.budget, MAX_BATCH_TOKENS)):
                tensors = predictor.tensors(batch)
                layers = encoder(**tensors, output_attentions=True).attentions
                received = _received(layers, tensors["attention_mask"]).float().cpu().numpy()
                is_ordinary = ~np.isin(batch.input_ids, predictor.config.special_token_ids)
                piece_of_token, _ = is_ordinary.nonzero()
                rows = post_rows[batch.rows][piece_of_token]
                by_batch.append((rows, batch.input_ids[is_ordinary], received[is_ordinary]))
                bar.update(len(batch.rows))
        self.rows, self.tokens, self.attention = map(np.concatenate, zip(*by_batch, strict=True))

    @staticmethod
    def exists_in(predictor: TorchPredictor) -> bool:
        """Tell whether the model's encoder has attention, as a transformer has and an LSTM has not."""
        return hasattr(predictor.model.encoder, "set_attn_implementation")

    def by_class(self, classes: Sequence[str], is_in_class: Bools, min_count: int = 5) -> dict[str, Any]:
        """List each class's most attended tokens.

        Args:
            classes: The labels.
            is_in_class: [posts, classes] Marks the posts of each class.
            min_count: How often a token must occur in the posts of a class.

        Returns:
            By label, records with a `token`, its mean `attention` and its `count`. The most attended comes first.
        """
        found = {}
        for label, has_label in zip(classes, is_in_class.T, strict=True):
            is_counted = has_label[self.rows]
            tokens, places, counts = np.unique(self.tokens[is_counted], return_inverse=True, return_counts=True)
            means = np.bincount(places, self.attention[is_counted], minlength=len(tokens)) / counts
            order = np.argsort(-means, kind="stable")
            top = order[counts[order] >= min_count][:TOP_TOKENS]
            found[label] = [
                {"token": self._shown(int(tokens[at])), "attention": float(means[at]), "count": int(counts[at])}
                for at in top
            ]
        return found

    def _shown(self, token: int) -> str:
        """Decode a token. One that is only a space, or a part of a character, goes by its name in the vocabulary."""
        text = str(self.tokenizer.decode([token])).strip()
        return text if text and "\ufffd" not in text else str(self.tokenizer.convert_ids_to_tokens(token))


def explanation_report(
    predictor: Predictor, corpus: Corpus, task: str, label: str | None, method: str, limit: int, min_count: int | None
) -> dict[str, Any]:
    """Return the content of explanations.json.

    Args:
        predictor: It must be a single network.
        corpus: The posts. Their classes come from the gold if any of them has a vote, and else from the predictions.
        task, method: As in `attributions.explain`.
        label: The label to explain in every post. With None, each post gets its default label.
        limit: Only so many posts are explained. Attention is measured on all.
        min_count: How often an attended token must occur. With None, attention is not measured.

    Returns:
        The `task`, the `method` and the explained `posts`, each with its `id`. If attention was measured, there are
        also the `attended_tokens` by class, and `classes_from`, which is "gold" or "predictions".
    """
    if not isinstance(predictor, TorchPredictor):
        raise SixvotesError("Only a single network can be explained: an encoder, an LSTM, or an ensemble's member.")
    posts = corpus.posts[:limit]
    if len(corpus) > limit:
        logger.info("Explaining the first %d of %d posts. --limit changes that.", limit, len(corpus))
    explanations = explain(predictor, posts, task, [label] * len(posts) if label else (), method)
    incomplete = sum(explanation.completeness_error > TOLERANCE for explanation in explanations)
    if incomplete:
        logger.warning("warning: for %d posts the attributions miss the change in score by over 5%%.", incomplete)
    explained = [{"id": key, **asdict(explanation)} for key, explanation in zip(corpus.ids, explanations, strict=False)]
    report: dict[str, Any] = {"task": task, "method": method, "posts": explained}
    if min_count is None or not ReceivedAttention.exists_in(predictor):
        return report

    if corpus.labelled_tasks([task]):
        report["classes_from"] = "gold"
        classes = corpus.tasks[task].classes
        is_in_class = corpus.gold[task].hard
    else:
        logger.info("Predicting %d posts, to sort them into classes.", len(corpus))
        report["classes_from"] = "predictions"
        classes = predictor.rules[task].task.classes
        is_in_class = likeliest_labels(task, predictor.forecast(corpus.posts), predictor.rules)
    report["attended_tokens"] = ReceivedAttention(predictor, corpus.posts).by_class(classes, is_in_class, min_count)
    return report


def _coloured(text: str, attribution: float) -> str:
    """Show a word in red if it raises the score, and in blue if it lowers it."""
    if abs(attribution) < FAINTEST:
        return text
    style = _RED if attribution > 0 else _BLUE
    if abs(attribution) >= STRONG:
        style += f";{_BOLD_UNDERLINED}"
    return f"\x1b[{style}m{text}\x1b[0m"


def _marked(whole: str, words: Sequence[Mapping[str, Any]], times: int, colour: bool) -> str:
    """Join the words of a text on one line. For their colours, the attributions are magnified so many `times`."""
    line = ""
    for space, word in spaced(whole, words):
        text = printable(word["word"])
        if space:
            line += " "
        line += _coloured(text, word["attribution"] * times) if colour else text
    return line


def _strongest_words(post: Mapping[str, Any], with_pooling: bool) -> str:
    """Tabulate the words of the post and its context that move the score most, in either direction."""
    words = post["words"] + [word | {"word": f"{word['word']} (context)"} for word in post["context_words"]]
    words.sort(key=lambda word: -abs(word["attribution"]))
    headers = ["word", f"moves {post['label']} by", "pooling weight"]
    rows = [[word["word"], f"{word['attribution']:+.3f}", word["pooling_weight"]] for word in words[:TOP_WORDS]]
    columns = 3 if with_pooling else 2
    return table([row[:columns] for row in rows], headers[:columns])


def _post_text(post: Mapping[str, Any], task: str, method: str, colour: bool) -> str:
    times = magnification(post)
    lines = [_marked(post["text"], post["words"], times, colour)]
    if post["context_words"]:
        lines.append("Context: " + _marked(post["context"], post["context_words"], times, colour))
    lines += map(printable, verdict(post, task))
    if post["truncated"]:
        lines.append(f"The {' and the '.join(post['unread'])} went unread, and could change the answer.")
    if method != "quick":
        lines.append(f"Completeness error {post['completeness_error']:.1%}, in {post['steps']} steps.")
    if post["words"] or post["context_words"]:
        lines += ["", _strongest_words(post, with_pooling=method != "quick")]
    return "\n".join(lines)


def explanation_text(report: Mapping[str, Any], colour: bool) -> str:
    """Write an `explanation_report` as text, with or without a terminal's colours."""
    blocks = [_post_text(post, report["task"], report["method"], colour) for post in report["posts"]]
    rows = []
    for label, tokens in report.get("attended_tokens", {}).items():
        rows.append([label, " ".join(token["token"] for token in tokens) or "-"])
    if rows:
        blocks.append(table(rows, [f"class, by the {report['classes_from']}", "most attended tokens"]))
    return "\n\n\n".join(blocks)
