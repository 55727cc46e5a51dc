"""What a user might deploy instead of sixvotes. They are called as the other contestants of `speed.py` are."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from contestants import MAX_LENGTH
from sklearn.metrics import f1_score

from sixvotes import read_corpus

STATIC_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def with_labels(corpus):
    gold = next(iter(corpus.gold.values()))
    return corpus.take(gold.has_hard).texts, gold.hard[gold.has_hard].argmax(axis=1).tolist()


class Peer:
    note = ""

    def seconds(self, texts, *options):
        start = time.perf_counter()
        self.labels(texts, *options)
        return time.perf_counter() - start

    def __call__(self, count):
        return self.seconds(self.texts[:count]), self.note

    def dev_f1(self, dev):
        texts, labels = with_labels(dev)
        return f1_score(labels, self.labels(texts), average="macro")


class PlainRuntime(Peer):
    """The model's own graph after ONNX Runtime's dynamic int8, in file order and at its best batch size."""

    def __init__(self, arguments, posts):
        import onnx
        from tokenizers import Tokenizer

        from sixvotes.inference.backends.onnx_backend import onnx_runtime
        from sixvotes.storage.checkpoints import read_config

        runtime, folder = onnx_runtime(), Path(arguments.model)
        from onnxruntime.quantization import quantize_dynamic

        self.texts, self.tokenizer = posts.texts, Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(MAX_LENGTH)
        self.tokenizer.enable_padding(pad_id=read_config(folder)["pad_token_id"])
        model = onnx.load(folder / "onnx" / "model.onnx")
        del model.graph.value_info[:]  # the quantizer trips over these
        with TemporaryDirectory() as scratch:
            quantize_dynamic(model, f"{scratch}/model.onnx")
            self.session = runtime.InferenceSession(f"{scratch}/model.onnx")
        self.seconds(self.texts[:4], 4)
        self.batch_size = min((1, 2, 4, 8, 16, 32), key=partial(self.seconds, self.texts[: len(self.texts) // 4]))
        self.note = f", batch {self.batch_size}"

    def labels(self, texts, batch_size=None):
        size, found = batch_size or self.batch_size, []
        for start in range(0, len(texts), size):
            batch = self.tokenizer.encode_batch(texts[start : start + size])
            inputs = {"input_ids": [own.ids for own in batch], "attention_mask": [own.attention_mask for own in batch]}
            found += self.session.run(None, {name: np.array(own) for name, own in inputs.items()})[0].argmax(1).tolist()
        return found


class Model2Vec(Peer):
    """Its classifier at its default settings, on static embeddings that it distils from an English encoder."""

    def __init__(self, arguments, posts):
        from model2vec.distill import distill
        from model2vec.train import StaticModelForClassification

        classifier = StaticModelForClassification.from_static_model(model=distill(STATIC_ENCODER))
        texts, labels = with_labels(read_corpus(arguments.data).only_split("train"))
        self.texts, self.pipeline = posts.texts, classifier.fit(texts, list(map(str, labels))).to_pipeline()

    def labels(self, texts):
        return list(map(int, self.pipeline.predict(texts)))


PEERS = {"Plain ONNX Runtime int8": PlainRuntime, "model2vec": Model2Vec}
