"""Baselines without a network. They fill the same output columns, so calibration and scoring are shared."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models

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
from ..storage.migrations import format_2_cleaner
from .estimators import CONSTANTS, ESTIMATORS, Arrays

_AUXILIARIES = (
    "am is are was were be been being have has had having do does did will would shall should can could may might must "
    "ser soy eres es somos sois son era eran fue fueron sido estar estoy estás está estamos están estaba estaban "
    "haber he ha hemos habéis han había habían hay"
)
# "he" is a Spanish auxiliary, but an English pronoun that matters here.
AUXILIARIES = sorted(set(_AUXILIARIES.split()) - {"he"})
WORDS_FILE = "words.json"
NEVER = -1e4  # a logit whose share is exactly zero


class Tfidf:
    """Word TF-IDF without punctuation and auxiliary verbs, stored as a word list and an array."""

    def __init__(self, cleaner: Any, words: Sequence[str] | None = None, idf: Floats | None = None) -> None:
        text = import_extra("sklearn.feature_extraction.text", "baselines")
        self.cleaner = cleaner
        self.vectorizer = text.TfidfVectorizer(stop_words=AUXILIARIES, vocabulary=words)
        if idf is not None:
            self.vectorizer.idf_ = idf

    def fit(self, texts: Sequence[str]) -> Any:
        try:
            return self.vectorizer.fit_transform(map(self.cleaner.normalize_str, texts))
        except ValueError:
            raise SixvotesError("The training texts have no words for TF-IDF. Check --text_column.") from None

    def transform(self, texts: Sequence[str]) -> Any:
        return self.vectorizer.transform(map(self.cleaner.normalize_str, texts))


class ClassicalConfig(SixvotesConfig):
    model_type = "sixvotes-classical"
    _auto_class = None
    estimator: str = "majority"


def _questions(head: Head, gold: Gold) -> Iterator[Ints]:
    """Give the answers to learn: one choice among all classes, or in a multi-label task a yes or no per label."""
    hard = gold.hard[gold.has_hard]
    return iter(hard[:, 1:].T.astype(int)) if head.multi_label else iter([hard.argmax(axis=1)])


@dataclass
class ClassicalModel:
    config: ClassicalConfig
    tfidf: Tfidf | None
    arrays: Arrays  # named HEAD.QUESTION.NAME

    @classmethod
    def fit(cls, architecture: str, settings: dict[str, Any], corpus: Corpus, seed: int) -> "ClassicalModel":
        config = ClassicalConfig(estimator=architecture, **settings)
        texts = whole_texts(corpus.posts, config.context_columns)
        tfidf = None if config.estimator in CONSTANTS else Tfidf(cleaner(config.cleanup))
        features = tfidf.fit(texts) if tfidf else np.zeros((len(texts), 0))
        arrays = {"idf": tfidf.vectorizer.idf_} if tfidf else {}
        for index, head in enumerate(heads_by_name(config.heads).values()):
            gold = corpus.gold[head.task]
            for number, answers in enumerate(_questions(head, gold)):
                if tfidf is None:
                    always = constant_class(gold, config.estimator)
                    answers = np.array([int(always == number + 1) if head.multi_label else always])
                seen, classes = np.unique(answers, return_inverse=True)
                fitted: Arrays = {"seen": seen}
                if len(seen) > 1:
                    fitted |= ESTIMATORS[config.estimator].fit(features[gold.has_hard], classes, seed)
                arrays |= {f"{index}.{number}.{name}": array for name, array in fitted.items()}
        return cls(config, tfidf, arrays)

    def head_logits(self, texts: Posts) -> Floats:
        features = self.tfidf.transform(whole_texts(texts, self.config.context_columns)) if self.tfidf else None

        def logits(prefix: str, classes: int) -> Floats:
            fitted = {name.removeprefix(prefix): self.arrays[name] for name in self.arrays if name.startswith(prefix)}
            is_constant = len(fitted) == 1  # only one class was seen
            filled = np.full((len(texts), classes), NEVER)
            filled[:, fitted["seen"]] = 0 if is_constant else ESTIMATORS[self.config.estimator].logits(fitted, features)
            return filled

        columns = []
        for index, head in enumerate(heads_by_name(self.config.heads).values()):
            if head.multi_label:
                columns += [np.diff(logits(f"{index}.{number}.", 2)) for number in range(head.size)]
            else:
                columns.append(logits(f"{index}.0.", head.size))
        return np.hstack(columns)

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
        config, arrays = ClassicalConfig.from_pretrained(folder), load_file(folder / "model.safetensors")
        if config.estimator in CONSTANTS:
            return cls(config, None, arrays)
        stored = json.loads((folder / WORDS_FILE).read_bytes())
        rules = stored.get("cleanup")
        clean = Tokenizer.from_str(rules).normalizer if rules else format_2_cleaner(config.cleanup)
        return cls(config, Tfidf(clean, stored["words"], arrays["idf"]), arrays)
