from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes.data_prep.posts import Post
from sixvotes.inference.backends.batching import Batcher
from sixvotes.modeling.tokenization_sixvotes import SixvotesTokenizer
from tiny_encoders import FAMILIES, WORDS

TEXTS = st.lists(st.sampled_from([*WORDS[:30], "😀", "ñu", "\n", "https://example.com"]), max_size=20).map(" ".join)


@cache
def tokenizer_of(family):
    return SixvotesTokenizer.wrap(FAMILIES[family]()[0], ["urls"], 24, append_eos=family == "gpt2")


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "modernbert", "gpt2"])
@given(post=TEXTS, context=TEXTS)
def test_the_post_loses_nothing_to_its_context(family, post, context):
    tokenizer = tokenizer_of(family)
    batcher = Batcher(tokenizer.backend_tokenizer, 24, 0, ["parent"])
    (alone, together), cut = batcher.encode([post, Post(post, {"parent": context})])

    def part(encoding, sequence):
        return [token for token, own in zip(encoding.ids, encoding.sequence_ids, strict=True) if own == sequence]

    whole = tokenizer(context, add_special_tokens=False, truncation=False).input_ids if context.strip() else []
    assert len(together) <= 24 and part(together, 0) == part(alone, 0) and together.ids[-1] == alone.ids[-1]
    if len(alone) + len(whole) <= 22:
        assert part(together, 1) == whole and not cut[1]
    elif len(alone) + len(whole) > 24:
        assert cut[1] and len(together) > 17
    assert tokenizer(post, context).input_ids == together.ids
    assert tokenizer([post, post], [context, ""]).input_ids == [together.ids, alone.ids]
