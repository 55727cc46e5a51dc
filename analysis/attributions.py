"""Each word's part in a post's score, by integrated gradients on the word embeddings (Sundararajan et al., 2017).

The **baseline** is the post with every token masked. The score's gradient is integrated along the straight **path**
from the baseline's embeddings to the real ones, and each gradient that is computed on the way is one **step**. The two
`METHODS` differ in how many steps they take, and where. The attributions should sum to the score less the baseline's
score, which is called **completeness**.

A long post is read in several **pieces** (the segments of `inference/`). Each gets a path of its own, and is weighed as
in the post's score. So `_pieces` must cut a post exactly as `Batcher.segments` does.
"""

import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from tokenizers import Encoding
from tqdm import tqdm

from ..data_prep.posts import Post, Posts
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.answering import answer_rows
from ..inference.backends.torch_backend import TorchPredictor, head_outputs, read_forecasts
from ..metrics.scheme import Floats

# The most tokens in a batch for which every layer's activations stay in memory, for a gradient or for the attention.
MAX_BATCH_TOKENS = 1024
QUICK_STEPS = 5
CAREFUL_STEPS = (32, 64, 128, 256, 512, 1024)
TOLERANCE = 0.05  # the completeness error at which the careful method stops
SMALLEST_CHANGE = 1e-3  # The error is relative to the change in score, which counts as at least this.
_POST = 0  # the numbers that a tokenizer gives the two texts of a pair
_CONTEXT = 1
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff0f]")


@dataclass
class Word:
    """One word of an explained text. The fields are keys of `explain --json`."""

    word: str
    start: int  # in characters
    end: int
    attribution: float  # how far it moves the score
    pooling_weight: float | None  # how much the pooling attended to it; None if the pooling uses no attention
    is_read: bool = False  # false after the last word that counts in the score, as where the post was cut


@dataclass
class Explanation:
    """One post's score for one label, and each word's part in it. The fields are keys of `explain --json`."""

    text: str
    answer: dict[str, Any]  # the task's answer, as `predict` gives it
    truncated: bool  # whether any part went unread
    unread: list[str]  # the parts that did, such as "end of the context"
    label: str  # the one that is explained
    score: float  # the label's expected share of the votes, before any decoding
    baseline_score: float  # with every token of the text and its context masked
    completeness_error: float  # how far the attributions' sum is from score - baseline_score, as a share of that
    steps: int  # the most that any piece's result rests on; rounds with too few steps do not count
    words: list[Word]
    context: str  # empty if the model read none
    context_words: list[Word]


def progress_bar(title: str, posts: int) -> tqdm:
    """Return a bar that appears only if the work is long. In a log file it seldom redraws."""
    pause = 0.1 if sys.stderr.isatty() else 10
    return tqdm(desc=title, total=posts, unit=" posts", delay=2, mininterval=pause, miniters=0, leave=False)


def _masked(predictor: TorchPredictor, token_ids: torch.Tensor) -> torch.Tensor:
    """Return the [tokens] ids with all but the special tokens masked."""
    # A tokenizer without a mask token uses its unknown token, or else a common word. None of `special_token_ids` will
    # do, since a model derives the positions and what to pool from those.
    tokenizer = predictor.tokenizer
    special = predictor.config.special_token_ids
    candidates = [tokenizer.mask_token_id, tokenizer.unk_token_id, *tokenizer(" the")["input_ids"]]
    mask = next(token for token in candidates if token is not None and token not in special)
    is_special = torch.isin(token_ids, token_ids.new_tensor(special))
    return token_ids.where(is_special, mask)


class GradientPath:
    """The straight path from one piece of a post with every token masked, at 0, to the real piece, at 1.

    Attributes:
        baseline: The score at 0, for the label in `column` of the task.
        score: The score at 1.
        ends: [2, tokens, width] The word embeddings at 0 and at 1.
        pooling_weights: The pooling's attention on each token. The list is empty if the pooling uses no attention.
        steps: The number of gradients so far, which the progress `bar` shows.
    """

    def __init__(self, predictor: TorchPredictor, task: str, column: int, token_ids: list[int], bar: tqdm) -> None:
        self.predictor = predictor
        self.task = task
        self.column = column
        self.bar = bar
        self.steps = 0
        self.pooling_weights: list[float] = []
        model = predictor.model
        self.ids = torch.tensor(token_ids, device=model.device)
        self.embed = model.encoder.get_input_embeddings()
        with torch.no_grad(), ExitStack() as hooks:
            if hasattr(getattr(model, "pooling", None), "attend"):  # the layer of a pooling that uses attention
                hooks.enter_context(model.pooling.register_forward_pre_hook(self._note_pooling_weights))
            self.ends = self.embed(torch.stack([_masked(predictor, self.ids), self.ids]))
            self.baseline, self.score = self._scores(self.ends).tolist()

    def _note_pooling_weights(self, pooling: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        """Keep the real piece's weights. As a hook, this gets the pooling's arguments while both `ends` are scored."""
        hidden, _, is_text_token = inputs
        self.pooling_weights = pooling.token_weights(hidden, is_text_token)[-1].tolist()

    def _scores(self, embeddings: torch.Tensor) -> torch.Tensor:
        """Return [batch] scores, with these [batch, tokens, width] word embeddings in place of the piece's own."""
        ids = self.ids.repeat(len(embeddings), 1)
        # The hook replaces the embedding layer's output. cuDNN is off since its LSTM has no gradient outside training.
        with self.embed.register_forward_hook(lambda *_: embeddings), torch.backends.cudnn.flags(enabled=False):
            head_logits = self.predictor.model(ids, torch.ones_like(ids)).head_logits
        return head_outputs(head_logits, self.predictor.config)[f"{self.task}/scores"][:, self.column]

    def at(self, places: ArrayLike) -> tuple[Floats, Floats]:
        """Take a step at each of these places on the path, which are numbers from 0 to 1.

        Returns:
            The [places] scores, and the [places, tokens] slopes: each token's part in the score's derivative along the
            path. A token's attribution is the integral of its slope from 0 to 1.
        """
        masked, real = self.ends
        direction = real - masked
        scores = []
        slopes = []
        batch_size = max(min(self.predictor.budget, MAX_BATCH_TOKENS) // len(self.ids), 1)
        for batch in real.new_tensor(places).split(batch_size):
            embeddings = (masked + batch[:, None, None] * direction).requires_grad_()
            batch_scores = self._scores(embeddings)
            [gradients] = torch.autograd.grad(batch_scores.sum(), embeddings)
            scores += batch_scores.tolist()
            slopes += (gradients.float() * direction).sum(dim=-1).tolist()
            self.steps += len(batch)
            self.bar.set_postfix(step=self.steps, refresh=False)
            self.bar.update(0)  # which redraws the bar if that is due
        return np.array(scores), np.array(slopes)


def _quick(path: GradientPath, allowed_gap: float) -> tuple[Floats, int]:
    """Take a few steps, each in the middle of the stretch whose length times its change in score is largest.

    Nearly all of the change happens on a short stretch of the path, which evenly spread steps would miss. The result is
    always complete, so `allowed_gap` is not needed.
    """
    places = [0.0, 1.0]
    scores = [path.baseline, path.score]
    slopes: list[Floats] = []
    for _ in range(QUICK_STEPS):
        stretch = int(np.argmax(np.abs(np.diff(scores)) * np.diff(places)))
        middle = (places[stretch] + places[stretch + 1]) / 2
        [score], [slope] = path.at([middle])
        places.insert(stretch + 1, middle)
        scores.insert(stretch + 1, score)
        slopes.insert(stretch, slope)
    # No gradient was taken at either end of the path, so the nearest one stands in for it.
    attributions = np.trapezoid([slopes[0], *slopes, slopes[-1]], places, axis=0)
    # The tokens share what the few steps missed, in proportion to their weight, so that the sum is right.
    gap = path.score - path.baseline - attributions.sum()
    weights = np.abs(attributions)
    return attributions + gap * weights / (weights.sum() or 1), QUICK_STEPS


def _careful(path: GradientPath, allowed_gap: float) -> tuple[Floats, int]:
    """Integrate by Gauss-Legendre, as Captum did for Shifat et al.

    The steps double until the attributions add up. If even the last of `CAREFUL_STEPS` is too few, its result stands.
    """
    for steps in CAREFUL_STEPS:
        places, weights = np.polynomial.legendre.leggauss(steps)
        _, slopes = path.at((places + 1) / 2)  # the rule is for the range from -1 to 1
        attributions = weights / 2 @ slopes
        if abs(path.score - path.baseline - attributions.sum()) <= allowed_gap:
            break
    return attributions, steps


# A method takes a path, and how far the attributions' sum may be from the change in score. It returns each token's
# attribution, and the number of steps.
METHODS: dict[str, Callable[[GradientPath, float], tuple[Floats, int]]] = {
    "quick": _quick,
    "integrated_gradients": _careful,
}


@dataclass
class _Token:
    """One token of one piece. A token that several pieces hold, as the context's do, has a copy in each."""

    id: int
    sequence: int | None  # _POST, _CONTEXT, or None for a special token
    start: int  # in characters of that text
    # `_attribute` fills these in:
    attribution: float = 0.0
    pooling_weight: float | None = None


def _tokens(encoding: Encoding, shift: int = 0) -> list[_Token]:
    """List an encoding's tokens. A window's text starts `shift` characters into its post, but its context is whole."""
    tokens = []
    for token_id, sequence, (start, _) in zip(encoding.ids, encoding.sequence_ids, encoding.offsets, strict=True):
        tokens.append(_Token(token_id, sequence, start if sequence == _CONTEXT else start + shift))
    return tokens


def _pieces(predictor: TorchPredictor, post: Post, task: str) -> Iterator[tuple[float, list[_Token]]]:
    """Yield the weight and the tokens of each piece that counts in the post's score. The weights sum to 1."""
    segments = predictor.segments([post])
    weights = [1.0]
    if not segments.none_split:
        forecasts = read_forecasts(predictor.head_logits(segments.posts), predictor.config, segments.posts)
        weights = segments.weights(forecasts, predictor.rules, task).tolist()
    if splitter := predictor.batcher.pieces:  # `--long_posts whole` tokenizes the post once, and divides the tokens
        [whole], _ = predictor.batcher.encode_whole([post])
        tokens = _tokens(whole)
        for weight, places in zip(weights, splitter.positions(whole.ids), strict=True):
            yield weight, [replace(tokens[place]) for place in places]
        return
    # Otherwise each segment is a text: the post itself, or one of its windows, of which most have no weight.
    for weight, segment in zip(weights, map(Post.of, segments.posts), strict=True):
        if weight:
            [encoding], _ = predictor.batcher.encode([segment])
            yield weight, _tokens(encoding, post.text.find(segment.text))


def _word_spans(text: str, tokens: Sequence[_Token]) -> Iterator[tuple[int, int]]:
    """Yield where each word starts and ends. In a script without spaces, each token is a word."""
    cuts = {token.start for token in tokens if _UNSPACED.search(text, max(token.start - 1, 0), token.start + 1)}
    for run in re.finditer(r"\S+", text):
        inner_cuts = [place for place in range(run.start() + 1, run.end()) if place in cuts]
        yield from pairwise([run.start(), *inner_cuts, run.end()])


def _words(text: str, sequence: int, all_tokens: Sequence[_Token]) -> list[Word]:
    """Sum the tokens into the words of `text`, which is the `_POST` or the `_CONTEXT`, as `sequence` says.

    `all_tokens` are those of both texts, from every piece. A word that the model did not read gets zero.
    """
    has_pooling = any(token.pooling_weight is not None for token in all_tokens)
    no_weight = 0.0 if has_pooling else None
    tokens = [token for token in all_tokens if token.sequence == sequence]
    words = [Word(text[start:end], start, end, 0.0, no_weight) for start, end in _word_spans(text, tokens)]
    if not words:
        return []
    ends = [word.end for word in words[:-1]]  # the last word also takes any token after its end
    word_indices = [bisect_right(ends, token.start) for token in tokens]
    for token, index in zip(tokens, word_indices, strict=True):
        word = words[index]
        word.attribution += token.attribution
        if word.pooling_weight is not None:
            word.pooling_weight += token.pooling_weight or 0
    last_read = max(word_indices, default=-1)
    for word in words[: last_read + 1]:
        word.is_read = True
    return words


class _Attribution(NamedTuple):
    """The attributed tokens of all of a post's pieces. The other fields are as in `Explanation`."""

    tokens: list[_Token]
    baseline_score: float
    completeness_error: float
    steps: int


def _attribute(predictor: TorchPredictor, post: Post, task: str, column: int, method: str, bar: tqdm) -> _Attribution:
    """Integrate each piece of a post, and weigh it as the post's score does."""
    weights, pieces = zip(*_pieces(predictor, post, task), strict=True)
    paths = []
    for piece in pieces:
        paths.append(GradientPath(predictor, task, column, [token.id for token in piece], bar))
    baseline, score = np.average([(path.baseline, path.score) for path in paths], axis=0, weights=weights).tolist()
    change = max(abs(score - baseline), SMALLEST_CHANGE)
    most_steps = 0
    for weight, piece, path in zip(weights, pieces, paths, strict=True):
        attributions, steps = METHODS[method](path, TOLERANCE * change)
        most_steps = max(most_steps, steps)
        for place, token in enumerate(piece):
            token.attribution = weight * float(attributions[place])
            token.pooling_weight = weight * path.pooling_weights[place] if path.pooling_weights else None
    tokens = list(chain(*pieces))
    gap = score - baseline - sum(token.attribution for token in tokens)
    return _Attribution(tokens, baseline, abs(gap) / change, most_steps)


def _default_label(shares: Floats, task: Task) -> str:
    """From one post's [classes] shares, choose YES, or else the likeliest label other than NO."""
    candidates = shares.copy()
    if task.scheme.binary or task.hierarchical:
        candidates[task.harmless_column] = -1
    return task.classes[candidates.argmax()]


def explain(
    predictor: TorchPredictor, posts: Posts, task: str, labels: Sequence[str] = (), method: str = "quick"
) -> list[Explanation]:
    """Attribute each post's score for one label to its words.

    Args:
        predictor: A single network.
        posts: Texts, or posts with their context.
        task: The task whose score is explained.
        labels: One for each post. By default it is YES, or else the likeliest label other than NO.
        method: One of METHODS. Any but `quick` converts the predictor's weights to single precision, in place.
    """
    definition = predictor.rules[task].task
    if unknown := set(labels) - set(definition.classes):
        raise SixvotesError(f"{task} has no label {unknown.pop()!r}. Choose from: {', '.join(definition.classes)}.")
    if not posts:
        return []
    forecasts = predictor.forecast(posts)
    unread = predictor.unread(posts)
    answers = [row[task] for row in answer_rows(forecasts, predictor.rules, predictor.decode)]
    shares = forecasts[task].shares
    if method != "quick":
        predictor.model.float()  # in half precision, the attributions would never add up
    explanations = []
    with progress_bar("Explaining", len(posts)) as bar:
        for row, post in enumerate(map(Post.of, posts)):
            label = labels[row] if labels else _default_label(shares[row], definition)
            column = definition.classes.index(label)
            found = _attribute(predictor, post, task, column, method, bar)
            context = post.context_for(predictor.context_columns)
            words = _words(post.text, _POST, found.tokens)
            context_words = _words(context, _CONTEXT, found.tokens)
            explanation = Explanation(
                text=post.text,
                answer=answers[row],
                truncated=bool(unread[row]),
                unread=unread[row],
                label=label,
                score=float(shares[row, column]),
                baseline_score=found.baseline_score,
                completeness_error=found.completeness_error,
                steps=found.steps,
                words=words,
                context=context,
                context_words=context_words,
            )
            explanations.append(explanation)
            bar.update()
    return explanations
