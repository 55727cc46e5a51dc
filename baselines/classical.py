"""The baselines without a network: a constant answer, or a classifier on TF-IDF features.

They give logits in the same columns as a network, so they are calibrated and scored by the same code.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, normalizers

from ..data_prep.corpus import Corpus
from ..data_prep.posts import Posts, whole_texts
from ..errors import SixvotesError, import_extra
from ..files import write_json
from ..metrics.gold import Gold
from ..metrics.scheme import Floats, Ints
from ..metrics.scores import constant_class
from ..modeling.cleanups_sixvotes import cleaner
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.heads import Head, heads_by_name
from ..storage import migrations
from ..storage.checkpoints import WORDS_FILE
from .estimators import ESTIMATORS, Arrays, Features

CONSTANTS = ("majority", "minority")  # the baselines that read no text
_AUXILIARIES = (
    "am is are was were be been being have has had having do does did will would shall should can could may might must "
    "ser soy eres es somos sois son era eran fue fueron sido estar estoy estás está estamos están estaba estaban "
    "haber he ha hemos habéis han había habían hay"
)
# "he" is a Spanish auxiliary, but an English pronoun that matters here. A model does not store this list, so a word
# that is added to it also stops counting in the models that exist.
AUXILIARIES = sorted(set(_AUXILIARIES.split()) - {"he"})
NEVER = -1e4  # a logit whose share is exactly zero


class Tfidf:
    """Word TF-IDF without punctuation and auxiliary verbs.

    Args:
        cleaner: Cleans each text first.
        words: The vocabulary of a stored model. Without it, call `fit`.
        idf: [words], the inverse document frequencies of that model.
    """

    def __init__(
        self, cleaner: normalizers.Normalizer, words: Sequence[str] | None = None, idf: Floats | None = None
    ) -> None:
        text = import_extra("sklearn.feature_extraction.text", "baselines")
        self.cleaner = cleaner
        self.vectorizer = text.TfidfVectorizer(stop_words=AUXILIARIES, vocabulary=words)
        if idf is not None:
            self.vectorizer.idf_ = idf

    def fit(self, texts: Sequence[str]) -> Features:
        """Learn the vocabulary, and return the texts' features [texts, words]."""
        try:
            return self.vectorizer.fit_transform(map(self.cleaner.normalize_str, texts))
        except ValueError:
            raise SixvotesError("The training texts have no words for TF-IDF. Check --text_column.") from None

    def transform(self, texts: Sequence[str]) -> Features:
        """Return the texts' features [texts, words]."""
        return self.vectorizer.transform(map(self.cleaner.normalize_str, texts))


class ClassicalConfig(SixvotesConfig):
    model_type = "sixvotes-classical"
    _auto_class = None  # so that saving copies no code into the checkpoint
    estimator: str = "majority"  # one of the `CONSTANTS` or `ESTIMATORS`


def _targets(head: Head, gold: Gold, estimator: str) -> list[Ints]:
    """Return the classes [posts with a hard label] to learn, for each of the head's classifiers.

    A single-label task has one classifier for all its classes. A multi-label task has a yes-or-no classifier for each
    label but NO. A constant baseline learns from one made-up post, which has its constant answer.
    """
    if estimator in CONSTANTS:
        hard = np.eye(gold.hard.shape[1], dtype=bool)[[constant_class(gold, estimator)]]  # [1, classes]
    else:
        hard = gold.hard[gold.has_hard]
    return list(hard[:, 1:].T.astype(int)) if head.multi_label else [hard.argmax(axis=1)]


@dataclass
class ClassicalModel:
    """Classifiers for every task, which are kept as plain arrays, so that loading them needs no pickle."""

    config: ClassicalConfig
    tfidf: Tfidf | None  # None for a constant baseline
    # `idf`, and each classifier's arrays as HEAD.CLASSIFIER.NAME, such as `0.0.weights`. Each classifier has `seen`:
    # the classes that occurred in training. If only one did, it has nothing else.
    arrays: Arrays

    @classmethod
    def fit(cls, architecture: str, settings: dict[str, Any], corpus: Corpus, seed: int) -> "ClassicalModel":
        """Fit the estimator `architecture` to the corpus's hard labels. `settings` are the fields of the config."""
        config = ClassicalConfig(estimator=architecture, **settings)
        texts = whole_texts(corpus.posts, config.context_columns)
        tfidf = None if architecture in CONSTANTS else Tfidf(cleaner(config.cleanup))
        features = tfidf.fit(texts) if tfidf else np.zeros((len(texts), 0))
        arrays = {"idf": tfidf.vectorizer.idf_} if tfidf else {}
        for head_number, head in enumerate(heads_by_name(config.heads).values()):
            gold = corpus.gold[head.task]
            for number, targets in enumerate(_targets(head, gold, architecture)):
                seen, renumbered = np.unique(targets, return_inverse=True)
                fitted: Arrays = {"seen": seen}
                if len(seen) > 1:
                    fitted |= ESTIMATORS[architecture].fit(features[gold.has_hard], renumbered, seed)
                arrays |= {f"{head_number}.{number}.{name}": array for name, array in fitted.items()}
        return cls(config, tfidf, arrays)

    def head_logits(self, posts: Posts) -> Floats:
        """Return the logits [posts, config.width] of all heads, before calibration."""
        texts = whole_texts(posts, self.config.context_columns)
        features = self.tfidf.transform(texts) if self.tfidf else np.zeros((len(texts), 0))
        columns = []
        for head_number, head in enumerate(heads_by_name(self.config.heads).values()):
            if not head.multi_label:
                columns.append(self._classifier_logits(f"{head_number}.0.", features, head.size))
                continue
            for number in range(head.size):
                no_and_yes = self._classifier_logits(f"{head_number}.{number}.", features, 2)
                columns.append(np.diff(no_and_yes))  # [posts, 1]: the label's log odds
        return np.hstack(columns)

    def _classifier_logits(self, prefix: str, features: Features, classes: int) -> Floats:
        """Return [posts, classes] for the classifier whose arrays' names begin with `prefix`."""
        fitted = {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}
        seen = fitted["seen"]
        logits = np.full((features.shape[0], classes), NEVER)
        logits[:, seen] = ESTIMATORS[self.config.estimator].logits(fitted, features) if len(seen) > 1 else 0
        return logits

    def save_pretrained(self, folder: Path) -> None:
        self.config.save_pretrained(folder)
        contiguous = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        save_file(contiguous, folder / "model.safetensors")
        if self.tfidf:
            holder = Tokenizer(models.WordLevel())  # a normalizer is stored only as part of a tokenizer
            holder.normalizer = self.tfidf.cleaner
            words = self.tfidf.vectorizer.get_feature_names_out().tolist()
            write_json(folder / WORDS_FILE, {"words": words, "cleanup": holder.to_str()})

    @classmethod
    def from_pretrained(cls, folder: Path) -> "ClassicalModel":
        config = ClassicalConfig.from_pretrained(folder)
        arrays = load_file(folder / "model.safetensors")
        if config.estimator in CONSTANTS:
            return cls(config, None, arrays)
        stored = json.loads((folder / WORDS_FILE).read_bytes())
        tfidf = Tfidf(migrations.tfidf_cleaner(stored, config.cleanup), stored["words"], arrays["idf"])
        return cls(config, tfidf, arrays)
