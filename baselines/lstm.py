"""An LSTM over words, with or without attention, at the sizes of Shifat et al. It trains on the same Trainer."""

from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ..modeling.cleanups_sixvotes import cleaner
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.modeling_sixvotes import SixvotesOutput
from ..modeling.pooling import Pooling

EMBEDDING, HIDDEN, DENSE = 50, 64, 256
MAX_WORDS = 50_000
PAD, UNKNOWN, START = "[PAD]", "[UNK]", "[START]"


def word_tokenizer(texts: Sequence[str], cleanup: Sequence[str]) -> PreTrainedTokenizerFast:
    """Learn a vocabulary of words. Words seen once stay unknown, so that the unknown word is trained too.

    START gives an empty text one token.
    """
    backend = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(
        vocab_size=MAX_WORDS, min_frequency=2, special_tokens=[PAD, UNKNOWN, START], show_progress=False
    )
    backend.train_from_iterator(list(map(cleaner(cleanup).normalize_str, texts)), trainer)
    backend.post_processor = processors.TemplateProcessing(
        single=[START, "$A"], pair=[START, "$A", START, "$B"], special_tokens=[(START, 2)]
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=PAD, unk_token=UNKNOWN, bos_token=START)


class LstmConfig(SixvotesConfig):
    model_type = "sixvotes-lstm"
    _auto_class = None
    vocab_size: int = 3


class LstmEncoder(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(words, EMBEDDING)
        nn.init.uniform_(self.embeddings.weight, -0.05, 0.05)
        self.lstm = nn.LSTM(EMBEDDING, HIDDEN, batch_first=True)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings

    def forward(self, input_ids: Tensor) -> Tensor:
        hidden: Tensor = self.lstm(self.embeddings(input_ids))[0]  # padding comes last, so no word sees it
        return hidden


class LstmModel(PreTrainedModel):
    config: LstmConfig
    config_class = LstmConfig
    learn_words = staticmethod(word_tokenizer)

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        self.encoder = LstmEncoder(config.vocab_size)
        self.pooling = Pooling(config.pooling, HIDDEN)
        self.dense = nn.Sequential(nn.Linear(HIDDEN, DENSE), nn.ReLU(), nn.Dropout(config.head_dropout))
        self.heads = nn.Linear(DENSE, config.width)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Keep torch's initial weights, which suit a small network better than a transformer's do."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **unused: Any) -> SixvotesOutput:
        words = attention_mask.bool() & (input_ids != self.config.bos_token_id)
        features = self.pooling(self.encoder(input_ids), attention_mask, words)
        head_logits = self.heads(self.dense(features)).float()
        return SixvotesOutput(logits=head_logits, head_logits=head_logits, features=features)
