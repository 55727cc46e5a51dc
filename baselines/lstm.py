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

# A checkpoint does not store these three sizes, so it loads only while they stay the same.
EMBEDDING_SIZE = 50
HIDDEN_SIZE = 64
DENSE_SIZE = 256
MAX_WORDS = 50_000
PAD = "[PAD]"
UNKNOWN = "[UNK]"
START = "[START]"  # it gives an empty text one token


def word_tokenizer(texts: Sequence[str], cleanup: Sequence[str]) -> PreTrainedTokenizerFast:
    """Learn a vocabulary of words from the training texts, after the clean-ups that `cleanup` names.

    Words that occur once stay unknown, so that the unknown word is trained too.
    """
    backend = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
    backend.normalizer = normalizers.Lowercase()
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(
        vocab_size=MAX_WORDS, min_frequency=2, special_tokens=[PAD, UNKNOWN, START], show_progress=False
    )
    backend.train_from_iterator(list(map(cleaner(cleanup).normalize_str, texts)), trainer)
    backend.post_processor = processors.TemplateProcessing(
        single=[START, "$A"], pair=[START, "$A", START, "$B"], special_tokens=[(START, backend.token_to_id(START))]
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=PAD, unk_token=UNKNOWN, bos_token=START)


class LstmConfig(SixvotesConfig):
    model_type = "sixvotes-lstm"
    _auto_class = None  # so that saving copies no code into the checkpoint
    vocab_size: int = 3


class LstmEncoder(nn.Module):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(vocab_size, EMBEDDING_SIZE)
        nn.init.uniform_(self.embeddings.weight, -0.05, 0.05)
        self.lstm = nn.LSTM(EMBEDDING_SIZE, HIDDEN_SIZE, batch_first=True)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings

    def forward(self, input_ids: Tensor) -> Tensor:
        """Return the hidden states [batch, tokens, HIDDEN_SIZE] for token ids [batch, tokens]."""
        hidden: Tensor = self.lstm(self.embeddings(input_ids))[0]  # padding comes last, so no word sees it
        return hidden


class LstmModel(PreTrainedModel):
    """Embeddings, one LSTM layer, a pooling (`last` or `attention`), a dense layer, and the output layer."""

    config: LstmConfig
    config_class = LstmConfig
    learn_words = staticmethod(word_tokenizer)  # `build_model` calls it, since a baseline has no pretrained tokenizer

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        self.encoder = LstmEncoder(config.vocab_size)
        self.pooling = Pooling(config.pooling, HIDDEN_SIZE)
        self.dense = nn.Sequential(nn.Linear(HIDDEN_SIZE, DENSE_SIZE), nn.ReLU(), nn.Dropout(config.head_dropout))
        self.heads = nn.Linear(DENSE_SIZE, config.width)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Keep torch's initial weights, which suit a small network better than a transformer's do."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **unused: Any) -> SixvotesOutput:
        """Classify a batch, whose `input_ids` and `attention_mask` are [batch, tokens].

        Returns:
            `head_logits` [batch, config.width], and the pooled `features` [batch, HIDDEN_SIZE].
        """
        is_word = attention_mask.bool() & (input_ids != self.config.bos_token_id)
        features = self.pooling(self.encoder(input_ids), attention_mask, is_word)
        head_logits = self.heads(self.dense(features)).float()
        return SixvotesOutput(logits=head_logits, head_logits=head_logits, features=features)
