"""Random encoders of each family, with that family's own tokenizer class."""

import json
import re
from collections import Counter

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from support import TRAINING, write_json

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


def _mpnet():
    tokens = ["<s>", "<pad>", "</s>", "[UNK]", "<mask>", *WORDS, *LETTERS, *(f"##{x}" for x in LETTERS)]
    tokenizer = transformers.MPNetTokenizer(vocab={x: i for i, x in enumerate(tokens)}, do_lower_case=False)
    return tokenizer, transformers.MPNetConfig(vocab_size=len(tokenizer), max_position_embeddings=130, **SIZE)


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
    rope = {"global_rope_theta": 300.0, "local_rope_theta": 20.0, "local_attention": 16}  # no defaults, so a loss shows
    return tokenizer, transformers.ModernBertConfig(vocab_size=len(tokenizer), **rope, **ids, **SIZE)


def _decoder_tokenizer():
    return transformers.PreTrainedTokenizerFast(tokenizer_object=_byte_level(["<end>"]), eos_token="<end>")


def _gpt2():
    size = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 130}
    return _decoder_tokenizer(), transformers.GPT2Config(vocab_size=700, bos_token_id=0, eos_token_id=0, **size)


def _llama():
    return _decoder_tokenizer(), transformers.LlamaConfig(
        vocab_size=700, bos_token_id=0, eos_token_id=0, rope_theta=20.0, **SIZE
    )


def _sentencepiece(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    special = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS), model_writer=file, vocab_size=500, minloglevel=2, num_threads=1, **special
        )
    return str(path)


def _pieces(*special):
    return [(piece, -1.0) for piece in (*special, "▁", *(f"▁{word}" for word in WORDS), *LETTERS)]


def _xlnet():
    tokenizer = transformers.XLNetTokenizer(vocab=_pieces("<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>"))
    return tokenizer, transformers.XLNetConfig(vocab_size=len(tokenizer), d_model=32, n_layer=2, n_head=2, d_inner=64)


def _t5():
    tokenizer = transformers.T5Tokenizer(vocab=_pieces("<pad>", "</s>", "<unk>"), extra_ids=0)
    return tokenizer, transformers.T5Config(
        vocab_size=len(tokenizer), d_model=32, d_kv=16, d_ff=64, num_layers=2, num_heads=2
    )


def _gemma3():
    rope = {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 300.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
    }
    text = {**SIZE, "vocab_size": 700, "num_key_value_heads": 1, "head_dim": 16, "sliding_window": 8}
    text |= {"layer_types": list(rope), "rope_parameters": rope}
    vision = {**SIZE, "image_size": 28, "patch_size": 14}
    return _decoder_tokenizer(), transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4
    )


def _qwen3_5():
    text = {**SIZE, "vocab_size": 700, "num_key_value_heads": 1, "head_dim": 16}
    text |= {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    }
    text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    return _decoder_tokenizer(), transformers.Qwen3_5Config(text_config=text, vision_config=vision)


def _deberta_v3(folder):
    """As it is published: a SentencePiece model, and no tokenizer.json."""
    _sentencepiece(folder / "spm.model")
    write_json(folder / "tokenizer_config.json", {"do_lower_case": False, "vocab_type": "spm"})
    relative = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
    return transformers.DebertaV2Config(vocab_size=510, position_biased_input=False, **relative, **SIZE)


def _bertweet(folder):
    """fastBPE's two files. As in the real ones, some pieces are only steps towards others, and have no id."""
    backend = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.train_from_iterator(
        TEXTS, trainers.BpeTrainer(vocab_size=600, end_of_word_suffix="</w>", show_progress=False)
    )
    used = sorted({piece for text in TEXTS[:100] for piece in backend.encode(text).tokens})
    pieces = [piece[:-4] if piece.endswith("</w>") else f"{piece}@@" for piece in used]
    merges = json.loads(backend.to_str())["model"]["merges"]
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces), encoding="utf-8")
    (folder / "bpe.codes").write_text("".join(f"{left} {right} 1\n" for left, right in merges), encoding="utf-8")
    named = {"tokenizer_class": "BertweetTokenizer", "max_position_embeddings": 130, "type_vocab_size": 1}
    return transformers.RobertaConfig(vocab_size=len(pieces) + 5, **named, **SIZE)


def _bert_generation(folder):
    _sentencepiece(folder / "spiece.model")
    return transformers.BertGenerationConfig(vocab_size=510, **SIZE)


FAMILIES = {
    "bert": _bert,
    "xlm-roberta": _xlm_roberta,
    "modernbert": _modernbert,
    "mpnet": _mpnet,
    "gpt2": _gpt2,
    "llama": _llama,
    "xlnet": _xlnet,
    "t5": _t5,
    "gemma3": _gemma3,
    "qwen3.5": _qwen3_5,
}
WITH_OWN_FILES = {"deberta-v3": _deberta_v3, "bertweet": _bertweet, "bert-generation": _bert_generation}


def save_encoder(family, folder):
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    tokenizer, config = FAMILIES[family]() if family in FAMILIES else (None, WITH_OWN_FILES[family](folder))
    config.get_text_config().initializer_range = 0.2  # large enough for a mishandled mask to show in the scores
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    if tokenizer:
        tokenizer.save_pretrained(folder)
    return folder
