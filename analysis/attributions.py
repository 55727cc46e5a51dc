"""Each word's part in a post's score, by integrated gradients on the word embeddings.

The score's gradient is summed along the straight path from the post with every word masked to the real post. Each
gradient is one step. The two methods differ in how many steps they take, and where.
"""

import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding
from tqdm import tqdm

from ..data_prep.posts import Post, Posts
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.answering import answer_rows
from ..inference.backends.torch_backend import TorchPredictor, head_outputs, read_forecasts
from ..metrics.scheme import Floats

# A pass that keeps every layer's activations, for a gradient or for the attention, takes at most so many tokens.
KEPT_TOKENS = 1024
QUICK_STEPS = 5
CAREFUL_STEPS = (32, 64, 128, 256, 512, 1024)
TOLERANCE = 0.05  # of the change in score
SMALLEST_CHANGE = 1e-3  # below it, a relative error says nothing
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff0f]")


@dataclass
class Word:
    word: str
    start: int
    end: int
    attribution: float
    pooling_weight: float | None
    is_read: bool = False  # false for the words after the last one that the model read


@dataclass
class Explanation:
    text: str
    answer: dict[str, Any]  # the task's answer, as `predict` gives it
    truncated: bool
    unread: list[str]  # which parts, such as the end of the context
    label: str  # the one that is explained
    score: float
    baseline_score: float  # with every token of the text and its context masked
    completeness_error: float  # how far the attributions' sum is from score - baseline_score, as a share of that
    steps: int
    words: list[Word]
    context: str
    context_words: list[Word]


def progress_bar(title: str, posts: int) -> Any:
    """Return a bar that appears only if the work is long. In a log file it seldom redraws."""
    pause = 0.1 if sys.stderr.isatty() else 10
    return tqdm(desc=title, total=posts, unit=" posts", delay=2, mininterval=pause, miniters=0, leave=False)


class GradientPath:
    """The path from one piece of a post with every token masked, at 0, to the real piece, at 1."""

    def __init__(self, predictor: TorchPredictor, task: str, column: int, token_ids: list[int], bar: Any) -> None:
        self.predictor, self.task, self.column, self.bar, self.steps = predictor, task, column, bar, 0
        self.ids = torch.tensor(token_ids, device=predictor.model.device)
        self.embed = predictor.model.encoder.get_input_embeddings()
        self.pooling_weights: list[float] = []
        # The mask is never padding or another special token: a model derives positions and what to pool from those.
        tokenizer, special = predictor.tokenizer, predictor.config.special_token_ids
        candidates = [tokenizer.mask_token_id, tokenizer.unk_token_id, *tokenizer(" the")["input_ids"]]
        mask = next(token for token in candidates if token is not None and token not in special)
        masked_ids = self.ids.where(torch.isin(self.ids, self.ids.new_tensor(special)), mask)
        with torch.no_grad(), ExitStack() as hooks:
            if hasattr(getattr(predictor.model, "pooling", None), "attend"):
                hooks.enter_context(predictor.model.pooling.register_forward_pre_hook(self._note_pooling_weights))
            self.ends = self.embed(torch.stack([masked_ids, self.ids]))
            self.baseline, self.score = self._scores(self.ends).tolist()

    def _note_pooling_weights(self, pooling: Any, inputs: Any) -> None:
        hidden, _, is_text_token = inputs
        self.pooling_weights = pooling.token_weights(hidden, is_text_token)[-1].tolist()

    def _scores(self, embeddings: torch.Tensor) -> torch.Tensor:
        ids = self.ids.repeat(len(embeddings), 1)
        # cuDNN's LSTM has no gradient outside training.
        with self.embed.register_forward_hook(lambda *_: embeddings), torch.backends.cudnn.flags(enabled=False):
            head_logits = self.predictor.model(ids, torch.ones_like(ids)).head_logits
        return head_outputs(head_logits, self.predictor.config)[f"{self.task}/scores"][:, self.column]

    def at(self, places: Any) -> tuple[Floats, Floats]:
        """Return for each place on the path the score, and how fast each token moves the score there."""
        masked, real = self.ends
        scores, slopes = [], []
        batch_size = max(min(self.predictor.budget, KEPT_TOKENS) // len(self.ids), 1)
        for batch in real.new_tensor(places).split(batch_size):
            embeddings = (masked + batch[:, None, None] * (real - masked)).requires_grad_()
            batch_scores = self._scores(embeddings)
            [gradients] = torch.autograd.grad(batch_scores.sum(), embeddings)
            scores += batch_scores.tolist()
            slopes += (gradients.float() * (real - masked)).sum(dim=-1).tolist()
            self.steps += len(batch)
            self.bar.set_postfix(step=self.steps, refresh=False)
            self.bar.update(0)
        return np.array(scores), np.array(slopes)


def _quick(path: GradientPath, allowed_gap: float) -> tuple[Floats, int]:
    """Take a few steps, each in the middle of the stretch that is longest and changes the score most.

    Nearly all of the change happens on a short stretch of the path, which evenly spread steps would miss.
    """
    places, scores = [0.0, 1.0], [path.baseline, path.score]
    slopes: list[Floats] = []
    for _ in range(QUICK_STEPS):
        stretch = int(np.argmax(np.abs(np.diff(scores)) * np.diff(places)))
        middle = (places[stretch] + places[stretch + 1]) / 2
        [score], [slope] = path.at([middle])
        places.insert(stretch + 1, middle)
        scores.insert(stretch + 1, score)
        slopes.insert(stretch, slope)
    attributions = np.trapezoid([slopes[0], *slopes, slopes[-1]], places, axis=0)
    # The tokens share what the few steps missed, in proportion to their weight, so that the sum is right.
    gap, weights = path.score - path.baseline - attributions.sum(), np.abs(attributions)
    return attributions + gap * weights / (weights.sum() or 1), QUICK_STEPS


def _careful(path: GradientPath, allowed_gap: float) -> tuple[Floats, int]:
    """Integrate by Gauss-Legendre, as Captum did for Shifat et al. The steps double until the attributions add up."""
    for steps in CAREFUL_STEPS:
        places, weights = np.polynomial.legendre.leggauss(steps)
        attributions = weights / 2 @ path.at((places + 1) / 2)[1]
        if abs(path.score - path.baseline - attributions.sum()) <= allowed_gap:
            break
    return attributions, steps


METHODS: dict[str, Callable[[GradientPath, float], tuple[Floats, int]]] = {
    "quick": _quick,
    "integrated_gradients": _careful,
}


@dataclass
class _Token:
    id: int
    sequence: int | None  # 0 in the post, 1 in its context, and None if it is special
    start: int
    attribution: float = 0.0
    pooling_weight: float | None = None


def _tokens(encoding: Encoding, shift: int = 0) -> list[_Token]:
    """List the tokens of a text that starts `shift` characters into its post."""
    fields = zip(encoding.ids, encoding.sequence_ids, encoding.offsets, strict=True)
    return [_Token(token, sequence, start + (0 if sequence else shift)) for token, sequence, (start, _) in fields]


def _pieces(predictor: TorchPredictor, post: Post, task: str) -> Iterator[tuple[float, list[_Token]]]:
    """Yield the weight and the tokens of each part of the post that counts in its score."""
    segments, weights = predictor.segments([post]), [1.0]
    if not segments.none_split:
        forecasts = read_forecasts(predictor.head_logits(segments.posts), predictor.config, segments.posts)
        weights = segments.weights(forecasts, predictor.rules, task).tolist()
    if pieces := predictor.batcher.pieces:
        [whole], _ = predictor.batcher.encode_whole([post])
        tokens = _tokens(whole)
        for weight, places in zip(weights, pieces.positions(whole.ids), strict=True):
            yield weight, [replace(tokens[place]) for place in places]
        return
    for weight, segment in zip(weights, map(Post.of, segments.posts), strict=True):
        if weight:
            [encoding], _ = predictor.batcher.encode([segment])
            yield weight, _tokens(encoding, post.text.find(segment.text))


def _words(text: str, sequence: int, tokens: Sequence[_Token]) -> list[Word]:
    """Sum a text's tokens into its words. An unread word gets zero. In a script without spaces, a token is a word."""
    no_weight = 0.0 if any(token.pooling_weight is not None for token in tokens) else None
    tokens = [token for token in tokens if token.sequence == sequence]
    cuts = {token.start for token in tokens if _UNSPACED.search(text, max(token.start - 1, 0), token.start + 1)}
    words = []
    for run in re.finditer(r"\S+", text):
        bounds = [run.start(), *(at for at in range(run.start() + 1, run.end()) if at in cuts), run.end()]
        words += [Word(text[start:end], start, end, 0.0, no_weight) for start, end in pairwise(bounds)]
    read_count = 0
    for token in tokens if words else ():
        place = bisect_right(words, token.start, hi=len(words) - 1, key=lambda word: word.end)
        read_count = max(read_count, place + 1)
        word = words[place]
        word.attribution += token.attribution
        if word.pooling_weight is not None:
            word.pooling_weight += token.pooling_weight or 0
    for word in words[:read_count]:
        word.is_read = True
    return words


def _attribute(predictor: TorchPredictor, post: Post, task: str, column: int, method: str, bar: Any) -> dict[str, Any]:
    """Integrate each piece of a post, and weigh it as the post's score does. Return fields of an `Explanation`."""
    weights, pieces = zip(*_pieces(predictor, post, task), strict=True)
    paths = [GradientPath(predictor, task, column, [token.id for token in piece], bar) for piece in pieces]
    baseline, score = np.average([(path.baseline, path.score) for path in paths], axis=0, weights=weights).tolist()
    change, most_steps = max(abs(score - baseline), SMALLEST_CHANGE), 0
    for weight, piece, path in zip(weights, pieces, paths, strict=True):
        attributions, steps = METHODS[method](path, TOLERANCE * change)
        most_steps = max(most_steps, steps)
        for place, token in enumerate(piece):
            token.attribution = weight * float(attributions[place])
            token.pooling_weight = weight * path.pooling_weights[place] if path.pooling_weights else None
    tokens, context = list(chain(*pieces)), post.context_for(predictor.context_columns)
    return {
        "baseline_score": baseline,
        "completeness_error": abs(score - baseline - sum(token.attribution for token in tokens)) / change,
        "steps": most_steps,
        "words": _words(post.text, 0, tokens),
        "context": context,
        "context_words": _words(context, 1, tokens),
    }


def _default_label(shares: Floats, task: Task) -> str:
    """Choose YES, or else the likeliest label other than NO."""
    is_no = (np.arange(len(task.classes)) == task.harmless_column) & (task.scheme.binary or task.hierarchical)
    return task.classes[np.where(is_no, -1, shares).argmax()]


def explain(
    predictor: TorchPredictor, posts: Posts, task: str, labels: Sequence[str] = (), method: str = "quick"
) -> list[Explanation]:
    """Attribute each post's score for one label to its words."""
    definition = predictor.rules[task].task
    if unknown := set(labels) - set(definition.classes):
        raise SixvotesError(f"{task} has no label {unknown.pop()!r}. Choose from: {', '.join(definition.classes)}.")
    if not posts:
        return []
    forecasts = predictor.forecast(posts)
    unread = predictor.unread(posts)
    answers, shares = list(answer_rows(forecasts, predictor.rules, predictor.decode)), forecasts[task].shares
    if method != "quick":
        predictor.model.float()  # in half precision, the attributions would never add up
    explanations = []
    with progress_bar("Explaining", len(posts)) as bar:
        for row, post in enumerate(map(Post.of, posts)):
            label = labels[row] if labels else _default_label(shares[row], definition)
            column = definition.classes.index(label)
            score, found = float(shares[row, column]), _attribute(predictor, post, task, column, method, bar)
            answer = answers[row][task]
            is_cut = bool(unread[row])
            explanations.append(Explanation(post.text, answer, is_cut, unread[row], label, score, **found))
            bar.update()
    return explanations
