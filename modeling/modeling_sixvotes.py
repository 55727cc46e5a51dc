"""One encoder, one pooled vector and one output layer for all tasks. `heads.py` says what that layer's columns mean.

A post that is longer than the encoder reads at once is split into **pieces**, as `pieces_sixvotes.py` explains.
`forward` splits and joins them itself, for training and for transformers' pipeline. sixvotes' own prediction splits
posts beforehand, calls each row a **segment**, and joins those in `inference/backends/segments.py`. The two ways must
give the same answer.

This file is copied into checkpoints. It imports only its siblings, and must also run under transformers 4.57. The
names of the network's modules are stored with the weights, and the order in which they are built decides their random
initial values.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoModel, AutoModelForTextEncoding, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils.generic import ModelOutput, can_return_tuple

from .configuration_sixvotes import SixvotesConfig
from .heads import Logits, heads_by_name, split_logits, top_shares
from .pieces_sixvotes import MAX_PIECES, Pieces, odds_weights
from .pooling import Pooling

T5_FAMILY = ("t5", "mt5", "umt5")
_INNER_STATES = ("output_hidden_states", "output_attentions")  # each may be asked for in a call, or in the config


class EncoderInputs(NamedTuple):
    """The first arguments of `SixvotesModel.encode`. Of `input_ids` and `inputs_embeds`, one is None."""

    input_ids: Any  # [piece, token]
    attention_mask: Tensor  # [piece, token]
    inputs_embeds: Any  # [piece, token, hidden size]


@dataclass
class SplitBatch:
    """A batch of posts as a batch of their pieces, with the ways back. A short post is one piece."""

    inputs: EncoderInputs
    rows: Tensor  # [piece] The row of each piece's post.
    positions: Tensor  # [piece, token] Where each token stands in that row, or -1 for padding.
    shape: torch.Size  # of the batch before it was split: [post, token]
    is_long: Tensor  # [post] Whether it has several pieces.

    @staticmethod
    def of(
        pieces: Pieces, input_ids: Tensor | None, attention_mask: Tensor, inputs_embeds: Tensor | None
    ) -> "SplitBatch":
        """Split a batch, which is given as to `SixvotesModel.forward`."""
        owners = []
        by_piece = []
        for row, row_mask in enumerate(attention_mask):
            real = row_mask.nonzero()[:, 0]  # the positions that are not padding
            # Embeddings have no ids, so their positions stand in. Since no two are equal, `positions` finds no
            # separator among them, and any context counts as part of the post.
            ids = real if input_ids is None else input_ids[row, real]
            for positions in pieces.positions(ids.tolist()):
                owners.append(row)
                by_piece.append(real[positions])
        rows = by_piece[0].new_tensor(owners)
        padded = nn.utils.rnn.pad_sequence(by_piece, batch_first=True, padding_value=-1)
        ids = None if input_ids is None else input_ids[rows[:, None], padded]
        embeds = None if inputs_embeds is None else inputs_embeds[rows[:, None], padded]
        is_long = attention_mask.sum(dim=1) > pieces.length
        return SplitBatch(EncoderInputs(ids, (padded >= 0).long(), embeds), rows, padded, attention_mask.shape, is_long)

    def groups(self, size: int) -> Iterator[EncoderInputs]:
        """Yield the `inputs` of `size` pieces at a time. Only the first group may be smaller."""
        ids, mask, embeds = self.inputs
        for end in reversed(range(len(self.rows), 0, -size)):
            group = slice(max(end - size, 0), end)
            if embeds is None:
                yield EncoderInputs(ids[group], mask[group], None)
            else:
                yield EncoderInputs(None, mask[group], embeds[group])

    def mean(self, values: Tensor, weights: Tensor) -> Tensor:
        """Average values of [piece, column] into [post, column], with `weights` of [piece]."""
        # [post, piece]: each piece's weight in the row of its own post, and zero in the others.
        by_post = (torch.arange(self.shape[0], device=self.rows.device)[:, None] == self.rows) * weights.float()
        return ((by_post / by_post.sum(dim=1, keepdim=True))[:, :, None] * values).sum(dim=1).to(values.dtype)

    def rejoined(self, vectors: Tensor) -> Tensor:
        """Turn vectors of [piece, token, size] into [post, token, size].

        Special tokens and context stand in every piece. They get the first piece's vectors, which are written last.
        """
        whole = vectors.new_zeros(*self.shape, vectors.shape[-1])
        for piece in reversed(range(len(vectors))):
            is_real = self.positions[piece] >= 0
            whole[self.rows[piece], self.positions[piece, is_real]] = vectors[piece, is_real]
        return whole


def encoder_class(config: Any) -> Any:
    """Return the Auto class that builds the encoder. Of a T5, only the encoder is used."""
    return AutoModelForTextEncoding if config.model_type in T5_FAMILY else AutoModel


@dataclass
class SixvotesOutput(ModelOutput):
    """What the network returns. A long post's pieces are joined already.

    Attributes:
        loss: Cross entropy against `labels`, if they were given. `SixvotesTrainer` computes its own loss instead.
        logits: The active task's calibrated logits, as [post, label], as transformers' pipeline expects them.
        head_logits: The output layer's columns for all heads, before calibration, as [post, column].
        features: The pooled vector, as [post, hidden size].
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    head_logits: Tensor | None = None
    features: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


@contextmanager
def showing_attention(encoder: Any) -> Iterator[None]:
    """Switch to eager attention for the block, since the fast kernels never form the attention matrix."""
    before = encoder.config._attn_implementation
    encoder.set_attn_implementation("eager")
    try:
        yield
    finally:
        encoder.set_attn_implementation(before)


class SixvotesModel(PreTrainedModel):
    """The network: `encoder`, then `pooling`, dropout, and the output layer `heads`.

    Args:
        config: The tasks, their heads and their calibration.
        encoder: A pretrained encoder. By default, one is built from the config.
        active_task: The task that `logits` answer. By default, the first.
        decoding: `probability`, or `top` for the likeliest number of YES votes.
        head: The module that `use_head` was given before the model was saved.

    Attributes:
        heads: The output layer, which is one module for all tasks.
        named_heads: The `Head`s, which say what its columns mean, by name.
        active_head: The head of the active task.
    """

    config: SixvotesConfig
    config_class = SixvotesConfig
    base_model_prefix = "encoder"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False  # the loss is a mean over the batch, so a Trainer that accumulates must divide it
    _supports_sdpa = True
    _supports_flash_attn = True

    def __init__(
        self,
        config: SixvotesConfig,
        encoder: PreTrainedModel | None = None,
        active_task: str | None = None,
        decoding: str | None = None,
        head: nn.Module | None = None,
    ) -> None:
        super().__init__(config)
        if config.encoder_config is None:
            raise ValueError("this is a stock model, a baseline or a plain encoder; try sixvotes.load_predictor")
        if config.custom_head and head is None:
            raise ValueError(
                f"its head is a {config.custom_head}, whose code is not stored with it. "
                f"Load it in Python with SixvotesModel.from_pretrained(folder, head={config.custom_head}(...))"
            )
        if head is not None and not config.custom_head:
            raise ValueError("it was saved with the built-in head. Load it without `head`, and then call use_head")
        config.decoding = decoding or config.decoding
        if config.decoding not in ("probability", "top"):
            raise ValueError(f"decoding is 'probability' or 'top' here; for {config.decoding!r} use `sixvotes predict`")
        config.auto_map = getattr(config, "auto_map", {}) | {"AutoModel": "modeling_sixvotes.SixvotesEncoder"}
        self.active_head = config.activate(active_task)
        self.named_heads = heads_by_name(config.heads)
        self.num_labels = config.num_labels
        if encoder is None:
            encoder_config = config.encoder_config
            dtype = torch.get_default_dtype()
            encoder = encoder_class(encoder_config).from_config(encoder_config, trust_remote_code=False, dtype=dtype)
            if encoder_config.model_type in T5_FAMILY:  # transformers 5.3 would leave the table's second name empty
                encoder.set_input_embeddings(encoder.get_input_embeddings())
        self.encoder: Any = encoder
        if isinstance(getattr(self.encoder, "pooler", None), nn.Module):
            self.encoder.pooler = None  # unused parameters would stall distributed training
        width = config.encoder_config.hidden_size
        self.pooling = Pooling(config.pooling, width)
        self.dropout = nn.Dropout(config.head_dropout)
        self.heads: Any = nn.Linear(width, config.width) if head is None else head
        self.post_init()

    def use_head(self, head: nn.Module) -> None:
        """Replace the output layer with a module that turns the pooled vector into `config.width` columns.

        Its weights are saved and its code is not, so the model then loads only with `from_pretrained(..., head=...)`.
        """
        if hasattr(self, "peft_config"):
            raise ValueError(
                "LoRA's checkpoints would leave out a head that is added later. Train without --lora_rank."
            )
        with torch.no_grad():
            pooled = torch.zeros(2, self.config.encoder_config.hidden_size, device=self.device)
            shape = list(head.to(self.device).eval()(pooled).shape)
        if shape != [2, self.config.width]:
            raise ValueError(f"The head must return [2, {self.config.width}] for 2 posts, but it returned {shape}.")
        self.heads = head.train(self.training)
        self.config.custom_head = type(head).__name__

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        in_pieces: bool = True,
        **options: Any,
    ) -> SixvotesOutput:
        """Run the network.

        Args:
            input_ids: [post, token].
            attention_mask: [post, token]. It is zero for padding.
            labels: The active task's classes as [post], or its shares as [post, label].
            inputs_embeds: [post, token, hidden size], in place of `input_ids`.
            in_pieces: Whether to split long posts here. Turn it off if each row is one piece already.
            **options: They go to the encoder.
        """
        split = self._split(input_ids, attention_mask, inputs_embeds) if in_pieces else None
        if split:
            encoded = self._encode_pieces(split, options)
        else:
            encoded = self.encode(input_ids, attention_mask, inputs_embeds, **options)
        features = encoded.pooler_output
        head_logits = self.heads(self.dropout(features)).float()
        calibrated = split_logits(head_logits, self.named_heads, self.config.calibration)
        shares, votes = self.active_head.shares_and_votes(self.named_heads, calibrated)
        if split:
            weights = self._piece_weights(self.active_head.task, calibrated)
            head_logits = self._joined_logits(split, head_logits, calibrated)
            shares = split.mean(shares, weights)
            features = split.mean(features, weights)
            if votes is not None:
                votes = split.mean(votes, weights)
        logits = self._as_logits(shares)
        loss = None
        if labels is not None and self.active_head.multi_label:
            loss = nn.functional.binary_cross_entropy_with_logits(logits, labels.float())
        elif labels is not None:
            loss = nn.functional.cross_entropy(logits, labels if labels.is_floating_point() else labels.view(-1))
        if self.config.decoding == "top" and votes is not None:  # after the loss, since the top class has no gradient
            logits = self._as_logits(top_shares(shares, votes))
        return SixvotesOutput(loss, logits, head_logits, features, encoded.hidden_states, encoded.attentions)

    def _split(self, input_ids: Any, attention_mask: Any, inputs_embeds: Any) -> SplitBatch | None:
        """Split the posts into pieces. Return None if the model never splits, or if the batch is short enough."""
        given = input_ids if inputs_embeds is None else inputs_embeds
        if not self.config.pieces or given is None or given.shape[1] <= self.config.pieces["length"]:
            return None
        mask = given.new_ones(given.shape[:2]) if attention_mask is None else attention_mask
        return SplitBatch.of(Pieces(**self.config.pieces), input_ids, mask, inputs_embeds)

    def _encode_pieces(self, split: SplitBatch, options: dict[str, Any]) -> Any:
        """Encode the pieces in groups, so that a step needs no more memory than one with a piece for each post.

        Only the last group keeps its activations. The others compute theirs again in the backward pass. The result has
        only `pooler_output`, as [piece, hidden size]. If inner states are asked for, all pieces are encoded at once.
        """
        if any(options.get(name) or getattr(self.config, name) for name in _INNER_STATES):
            return self.encode(*split.inputs, **options)

        def pooled(*inputs: Any) -> Any:
            return self.encode(*inputs, **options).pooler_output

        posts = split.shape[0]
        *earlier_groups, last_group = split.groups(posts if self.training else max(posts, MAX_PIECES))
        features = [checkpoint(pooled, *group, use_reentrant=False) for group in earlier_groups]
        features.append(pooled(*last_group))
        return BaseModelOutputWithPooling(pooler_output=torch.cat(features))

    def _piece_weights(self, task: str, calibrated: Logits) -> Tensor:
        """Return the weights, as [piece], in a task's answer. If no label is known to be harmless, all are equal."""
        shares, _ = self.named_heads[task].shares_and_votes(self.named_heads, calibrated)
        column = self.config.harmless_column(task)
        return torch.ones_like(shares[:, 0]) if column is None else odds_weights(shares[:, column])

    def _joined_logits(self, split: SplitBatch, head_logits: Tensor, calibrated: Logits) -> Tensor:
        """Return for each post the columns that give, by themselves, the answers that its pieces give together.

        The losses read these, so a post's votes teach the very answer that prediction gives.

        Args:
            split: Says which post each piece is of.
            head_logits: The pieces' columns before calibration, as [piece, column].
            calibrated: Each head's part of those, after calibration.

        Returns:
            Columns before calibration, as [post, column]. A post of one piece keeps its own.
        """
        joined = []
        for name, head in self.named_heads.items():
            if not head.size:  # a `SumHead` has no columns
                continue
            weights = self._piece_weights(head.task, calibrated)
            if head.parent:  # it says what a YES voter chooses, so a piece counts as far as it gets YES votes
                sides, _ = self.named_heads[head.parent].shares_and_votes(self.named_heads, calibrated)
                weights = weights * sides[:, 1].clamp_min(1e-12)
            logits = head.mixed(calibrated[name], partial(split.mean, weights=weights))
            if fit := self.config.calibration.get(name):  # undo it, since whoever reads the columns applies it again
                logits = (logits - logits.new_tensor(fit["bias"])) / fit["scale"]
            joined.append(logits)
        as_they_are = split.mean(head_logits, torch.ones_like(split.rows))  # of one piece, the mean is that piece
        return torch.where(split.is_long[:, None], torch.cat(joined, dim=-1), as_they_are)

    def encode(self, input_ids: Any, attention_mask: Any, inputs_embeds: Any, **options: Any) -> Any:
        """Run the encoder and the pooling, without splitting. The arguments are as in `forward`.

        Returns:
            A `BaseModelOutputWithPooling`, whose `pooler_output` is [post, hidden size].
        """
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("Give either input_ids or inputs_embeds.")
        special = self._special_tokens(input_ids, inputs_embeds)
        if attention_mask is None:
            attention_mask = torch.ones_like(special).long()
        for name in _INNER_STATES:
            if options.get(name) is None:
                options[name] = getattr(self.config, name)
        with showing_attention(self.encoder) if options["output_attentions"] else nullcontext():
            outputs = self.encoder(
                input_ids=input_ids, attention_mask=attention_mask, inputs_embeds=inputs_embeds, **options
            )
        features = self.pooling(outputs.last_hidden_state, attention_mask, attention_mask.bool() & ~special)
        return BaseModelOutputWithPooling(
            outputs.last_hidden_state, features, outputs.hidden_states, outputs.attentions
        )

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> Any:
        """Resize through the encoder, whose config holds the vocabulary's size."""
        return self.encoder.resize_token_embeddings(*args, **kwargs)

    def _special_tokens(self, input_ids: Tensor | None, inputs_embeds: Tensor) -> Tensor:
        """Mark the special tokens, as [post, token].

        Without ids, a token is special if its vector is near a special token's. Adversarial training moves it a little.
        """
        if input_ids is not None:
            return (input_ids.unsqueeze(-1) == input_ids.new_tensor(self.config.special_token_ids)).any(dim=-1)
        with torch.no_grad():
            special = self.get_input_embeddings()(torch.tensor(self.config.special_token_ids, device=self.device))
            distances = (inputs_embeds.unsqueeze(-2) - special).norm(dim=-1)
            return torch.any(distances <= 0.1 * special.norm(dim=-1), dim=-1)

    def _as_logits(self, shares: Tensor) -> Tensor:
        """Return the logits from which the pipeline's sigmoid or softmax gives these shares back."""
        return torch.logit(shares, eps=1e-7) if self.active_head.multi_label else shares.clamp_min(1e-30).log()


class SixvotesEncoder(SixvotesModel):
    """What `AutoModel` loads: the same weights, giving each token's vector and the pooled one."""

    @can_return_tuple
    def forward(
        self, input_ids: Any = None, attention_mask: Any = None, inputs_embeds: Any = None, **options: Any
    ) -> Any:
        if not (split := self._split(input_ids, attention_mask, inputs_embeds)):
            return self.encode(input_ids, attention_mask, inputs_embeds, **options)
        encoded = self.encode(*split.inputs, **options)
        pooled = split.mean(encoded.pooler_output, torch.ones_like(split.rows))
        hidden_states = encoded.hidden_states and tuple(map(split.rejoined, encoded.hidden_states))
        return BaseModelOutputWithPooling(
            split.rejoined(encoded.last_hidden_state), pooled, hidden_states, encoded.attentions
        )


SixvotesModel.register_for_auto_class("AutoModelForSequenceClassification")
SixvotesEncoder.register_for_auto_class("AutoModel")
