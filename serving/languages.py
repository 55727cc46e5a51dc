"""Which language a comment is in. Perspective's route reports it, and refuses a language that the model lacks."""

from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

UNDETERMINED = "und"  # BCP 47's code
NO_WORDS = "zxx"  # the identifier's answer for a text without linguistic content
# A wrong guess can get a comment refused, while an undetermined one is always scored.
# At this confidence, 3 of 9,200 posts got a wrong language, and 8% got none.
LEAST_CONFIDENCE = 0.7
READ_CHARACTERS = 1000  # only the start of a long comment is looked at


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def detect_language(text: str) -> str:
    """Return a code such as `en`, or UNDETERMINED for a text that is too short or too mixed to tell."""
    language, confidence = _identifier().classify(text[:READ_CHARACTERS])
    if confidence < LEAST_CONFIDENCE or language == NO_WORDS:
        return UNDETERMINED
    return str(language)


def base_language(tag: str) -> str:
    """Return the `pt` of `pt-BR` or `pt_BR`."""
    return tag.lower().replace("_", "-").partition("-")[0]
