"""Who takes part in `speed.py`. Each is set up once, then called with a number of posts, or None for all."""

import time
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from sys import stderr
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

WARM_UP = 32
BATCH, MAX_LENGTH = 16, 128


def matrix_peak():
    """Operations a second in torch's single-precision matrix product, at its best."""
    import torch

    matrix, times = torch.randn(2048, 2048), []
    for _ in range(8):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(times)


def operations_per_post(encoder, texts):
    """Of a forward pass through the layers' weight matrices, without padding."""
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(encoder), AutoTokenizer.from_pretrained(encoder)
    weights = sum(own.numel() for name, own in model.named_parameters() if own.ndim > 1 and "layer" in name)
    return (
        2 * weights * np.mean([len(ids) for ids in tokenizer(texts, truncation=True, max_length=MAX_LENGTH).input_ids])
    )


class StockTrainer:
    """Dynamic padding, and the default recipe's batch, rate and schedule, on the first task's hard labels."""

    def __init__(self, arguments, posts, sampling="random", bf16=False):
        from transformers import AutoModelForSequenceClassification, AutoTokenizer, set_seed

        set_seed(42)
        self.posts, self.sampling, self.bf16, self.folder = posts, sampling, bf16, TemporaryDirectory()
        self.tokenizer = AutoTokenizer.from_pretrained(arguments.encoder)
        self.model = AutoModelForSequenceClassification.from_pretrained(arguments.encoder, num_labels=2)

    def encode(self, posts):
        from datasets import Dataset

        gold = next(iter(posts.gold.values()))
        encoded = self.tokenizer(posts.take(gold.has_hard).texts, truncation=True, max_length=MAX_LENGTH)
        return Dataset.from_dict({**encoded, "labels": gold.hard[gold.has_hard].argmax(axis=1)})

    def trainer(self, posts, epochs):
        import torch
        from transformers import Trainer, TrainingArguments

        settings = TrainingArguments(
            self.folder.name,
            per_device_train_batch_size=BATCH,
            num_train_epochs=epochs,
            warmup_steps=0.1,
            weight_decay=0.01,
            train_sampling_strategy=self.sampling,
            bf16=self.bf16,
            use_cpu=not torch.accelerator.is_available(),
            save_strategy="no",
            disable_tqdm=True,
        )
        return Trainer(self.model, settings, train_dataset=self.encode(posts), processing_class=self.tokenizer)

    def __call__(self, count):
        start = time.perf_counter()
        with redirect_stdout(stderr):
            self.trainer(self.posts.take(np.arange(len(self.posts))[:count]), 1).train()
        return time.perf_counter() - start, ""

    def dev_f1(self, dev):
        from sklearn.metrics import f1_score

        trainer = self.trainer(self.posts, 3)
        with redirect_stdout(stderr):
            trainer.train()
        found = trainer.predict(self.encode(dev))
        return f1_score(found.label_ids, found.predictions.argmax(axis=1), average="macro")


class SixvotesTrainer:
    """The default recipe as users get it, on every task."""

    def __init__(self, arguments, posts, flags=()):
        from sixvotes.training.model import build_model
        from sixvotes.training.run_data import RunData, tasks_to_learn
        from sixvotes.training.settings import parse_settings

        self.folder = TemporaryDirectory()
        common = ["--model_name_or_path", arguments.encoder, "--output_dir", self.folder.name, "--disable_tqdm", "true"]
        self.settings = parse_settings(
            [*common, "--validation", "none", "--save_strategy", "no", "--num_train_epochs", "1", *flags]
        )
        tasks = tasks_to_learn(posts, [], self.settings.model.heads)
        self.data = RunData(tasks, posts, posts.take(np.arange(0)), hold_out_share=0, context=[])
        self.model, self.tokenizer = build_model(self.settings.model, self.data, self.settings.trainer)

    def __call__(self, count):
        from sixvotes.training.network.embedding_rows import restore_whole_table
        from sixvotes.training.trainer_setup import create_trainer

        posts, start = self.data.training.take(np.arange(len(self.data.training))[:count]), time.perf_counter()
        with patch("sixvotes.training.trainer_setup.build_model", return_value=(self.model, self.tokenizer)):
            create_trainer(self.settings, replace(self.data, training=posts)).train()  # loading is not timed
        restore_whole_table(self.model.encoder)
        return time.perf_counter() - start, ""

    def dev_f1(self, dev):
        from sixvotes.training.run import train_one

        report = train_one(self.settings, replace(self.data, validation=dev))
        return report["before_fitting"][self.data.tasks[0].name]["f1_macro"]


def dev_f1(make, arguments, corpus):
    """After three epochs, of the last model."""
    return make(arguments, corpus.only_split("train")).dev_f1(corpus.only_split("dev"))


class StockPipeline:
    """transformers' own classifier on the same encoder, with the texts in file order, at its best batch size."""

    def __init__(self, arguments, posts):
        from transformers import pipeline

        self.texts, self.classify = posts.texts, pipeline("text-classification", model=arguments.encoder)
        self.seconds(self.texts[:4], 4)
        trial = self.texts[: len(self.texts) // 4]
        self.batch_size = min((1, 2, 4, 8, 16, 32), key=partial(self.seconds, trial))

    def seconds(self, texts, batch_size):
        start = time.perf_counter()
        self.classify(texts, batch_size=batch_size, truncation=True, max_length=MAX_LENGTH)
        return time.perf_counter() - start

    def __call__(self, count):
        return self.seconds(self.texts[:count], self.batch_size), f", batch {self.batch_size}"


class SixvotesPredictor:
    """All that `predict` does for a row, short of writing it."""

    def __init__(self, arguments, posts, backend="torch", decode="probability", model=None):
        from sixvotes import load_predictor

        self.posts, self.decode = list(zip(posts.ids, posts.posts, strict=True)), decode
        self.predictor = load_predictor(model or arguments.model, backend)

    def __call__(self, count):
        from sixvotes.data_prep.post_stream import PostStream
        from sixvotes.inference.job import Job

        start = time.perf_counter()
        list(Job(self.predictor, PostStream.of(self.posts[:count]), list(self.predictor.rules), self.decode).rows())
        return time.perf_counter() - start, ""

    def dev_f1(self, dev):
        from sixvotes import score_predictions

        return next(iter(score_predictions(self.predictor.predict(dev, self.decode), dev).values()))["f1_macro"]


TRAINERS = {
    "Stock Trainer, dynamic padding": StockTrainer,
    "Stock Trainer, grouped by length": partial(StockTrainer, sampling="group_by_length"),
    "sixvotes, default recipe": SixvotesTrainer,
    "sixvotes, training the embeddings in use": partial(SixvotesTrainer, flags=["--freeze_word_embeddings", "false"]),
}
IN_BF16 = {
    "Stock Trainer, grouped and in bf16": partial(StockTrainer, sampling="group_by_length", bf16=True),
    "sixvotes, --bf16 false": partial(SixvotesTrainer, flags=["--bf16", "false"]),
}
PREDICTORS = {
    "Stock pipeline": StockPipeline,
    "sixvotes, torch": SixvotesPredictor,
    "sixvotes, ONNX": partial(SixvotesPredictor, backend="onnx"),
    "sixvotes, ONNX int8": partial(SixvotesPredictor, backend="onnx-int8"),
    "sixvotes, ONNX int8, --decode icm": partial(SixvotesPredictor, backend="onnx-int8", decode="icm"),
}


def other_predictors(runs):
    """From RUN or RUN:BACKEND, named after their folders."""
    named = {}
    for model, _, backend in (own.partition(":") for own in runs):
        name = f"{Path(model).name}, {backend}" if backend else Path(model).name
        named[name] = partial(SixvotesPredictor, model=model, backend=backend or "torch")
    return named
