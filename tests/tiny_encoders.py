"""Random encoders of each family, with that family's own tokenizer class."""

import json
import re
from collections import Counter

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from support import TRAINING

TEXTS = [item["tweet"] for item in json.loads(TRAINING.read_text(encoding="utf-8")).values()]
WORDS = [word for word, _ in Counter(re.findall(r"\w\w+", " ".join(TEXTS))).most_common(400)]
LETTERS = sorted(set("".join(TEXTS)) - {" ", "\n"})
SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


def _byte_level(special):
    backend = Tokenizer(models.BPE())
    backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(TEXTS, trainer)
    return backend


def _bert():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *LETTERS, *(f"##{x}" for x in LETTERS)]
    tokenizer = transformers.BertTokenizer(vocab={x: i for i, x in enumerate(tokens)}, do_lower_case=False)
    return tokenizer, transformers.BertConfig(vocab_size=len(tokenizer), max_position_embeddings=130, **SIZE)


def _xlm_roberta():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS), *LETTERS, "<mask>"]
    tokenizer = transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    return tokenizer, transformers.XLMRobertaConfig(vocab_size=len(tokenizer), max_position_embeddings=66, **SIZE)


def _modernbert():
    backend = _byte_level(["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"])
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "cls", "sep", "unk", "mask")}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)
    ids = {"pad_token_id": 0, "cls_token_id": 1, "bos_token_id": 1, "sep_token_id": 2, "eos_token_id": 2}
    return tokenizer, transformers.ModernBertConfig(vocab_size=len(tokenizer), local_attention=16, **ids, **SIZE)


def _decoder_tokenizer():
    return transformers.PreTrainedTokenizerFast(tokenizer_object=_byte_level(["<end>"]), eos_token="<end>")


def _gpt2():
    size = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 130}
    return _decoder_tokenizer(), transformers.GPT2Config(vocab_size=700, bos_token_id=0, eos_token_id=0, **size)


def _llama():
    return _decoder_tokenizer(), transformers.LlamaConfig(vocab_size=700, bos_token_id=0, eos_token_id=0, **SIZE)


FAMILIES = {"bert": _bert, "xlm-roberta": _xlm_roberta, "modernbert": _modernbert, "gpt2": _gpt2, "llama": _llama}


def save_encoder(family, folder):
    torch.manual_seed(0)
    tokenizer, config = FAMILIES[family]()
    config.initializer_range = 0.2  # large enough for a mishandled mask to show in the scores
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
