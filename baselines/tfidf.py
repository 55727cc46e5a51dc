"""Word TF-IDF without punctuation and auxiliary verbs, stored as a word list and an array."""

from collections.abc import Sequence
from typing import Any

from ..errors import SixvotesError, import_extra
from ..metrics.scheme import Floats

_AUXILIARIES = (
    "am is are was were be been being have has had having do does did will would shall should can could may might must "
    "ser soy eres es somos sois son era eran fue fueron sido estar estoy estás está estamos están estaba estaban "
    "haber he ha hemos habéis han había habían hay"
)
# "he" is a Spanish auxiliary, but an English pronoun that matters here.
AUXILIARIES = sorted(set(_AUXILIARIES.split()) - {"he"})


class Tfidf:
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
