"""Any finished model, on disk or on the Hub: one checkpoint, an ensemble, a blend, or several named together.

- A **member** is one checkpoint. A **run** is the members that one training made. Under `--seeds` or `--folds` those
  are several, which the run's `ensemble.json` lists.
- A **blend** is an ensemble with fitted weights. It may also weigh **outside** files, of other systems' probabilities.
- A run with `--refit` is one checkpoint that has learnt all the data, with its **folds** in subfolders. The folds are
  not members. They only stand in for that checkpoint when it is scored on the posts that it has learnt.

Nothing here may import torch, since ONNX prediction runs without it. The back end is imported when a member is loaded.
"""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ..configs import read_yaml
from ..data_prep.corpus import Corpus
from ..data_prep.data_sets import SAMPLE_NOTICE
from ..data_prep.judging import LEARNT, Exposure, are_new_posts
from ..data_prep.options import ModelInputOptions, ReadOptions
from ..data_prep.posts import Posts
from ..data_prep.run_origin import Origin
from ..data_prep.runs import Run
from ..data_prep.splits import group_numbers, with_whole_groups
from ..data_prep.tasks import Task, choose_tasks
from ..errors import SixvotesError
from ..files import files_in
from ..metrics.scheme import Bools, Floats, Ints
from ..storage import migrations
from ..storage.checkpoints import (
    DETECTOR,
    ENSEMBLE_FILE,
    GRAPH_FILES,
    MODEL_FILES,
    OUT_OF_FOLD_FILE,
    RECIPE_FILE,
    RUN_FILES,
    find_folder,
    is_hub_id,
    read_config,
    read_listing,
)
from ..storage.formats import BACKENDS, GRAPHS, SAFETENSORS
from ..storage.seen_posts import SeenPosts
from .answering import Rules, rules_from_config
from .ensemble import Ensemble, OutsidePredictor, RefittedModel, merge_rules, with_decisions
from .familiarity import Familiarity
from .predictor import Predictor

logger = logging.getLogger(__name__)

Models = str | Path | Sequence[str | Path]


def load_predictor(
    model: Models | None = None,
    backend: str = "torch",
    device: str | None = None,
    revision: str | None = None,
    outside: Models = (),
) -> Predictor:
    """Load a model for prediction. None of the checkpoint's own code runs.

    Args:
        model: A run's folder, a Hub id, or `detector`. Several are averaged. By default, the detector.
        backend: `torch`, or `onnx` or `onnx-int8` for a model that `export` has given that graph.
        device: Such as `cpu` or `cuda:1`. By default, torch takes an accelerator if there is one, and ONNX the CPU.
        revision: A branch, tag or commit of a model on the Hub.
        outside: The files of other systems' probabilities, for a blend that was fitted with such files.

    Returns:
        A `Predictor`, whose `predict` answers posts.
    """
    saved = SavedModel.find(model, backend, revision, outside)
    predictor = saved.predictor(device)
    predictor.source = saved
    return predictor


def _one_or_several(names: Models) -> Sequence[str | Path]:
    return [names] if isinstance(names, str | Path) else names


@dataclass(frozen=True)
class SavedModel:
    """Answers questions about a model from its stored settings. Only `predictor` loads the weights.

    Attributes:
        name: What messages call the model.
        folders: One for each model that the user named.
        members: The checkpoints that answer together.
        parts: How many of the members, in order, belong to each run. Five folds and a lone checkpoint give (5, 1).
        folds: For each member, its run's folds if it was refitted, and otherwise None.
        decisions: What was fitted for an ensemble, from its `ensemble.json`. It is empty for a plain average, and for
            a single checkpoint, which keeps such things in its config. Any of these keys may be missing:
            `weights`: by task, a weight for each member and then for each outside file.
            `outside`: for each outside file, the tasks that it answers.
            `thresholds`, `bands`, `aims`, `tuned_backend`: as in a checkpoint's config.
        backend: A key of `BACKENDS`.
        outside: The outside files that the user gave, in the order of `decisions["outside"]`.
        positive_label: The harmful label, for a task that has not stored which it is.
        answers_new_posts: Whether the posts to score are known not to be the training data. `for_posts` sets it.
    """

    name: str
    folders: tuple[Path, ...] = ()
    members: tuple[Path, ...] = ()
    parts: tuple[int, ...] = ()
    folds: tuple["SavedModel | None", ...] = ()
    decisions: Mapping[str, Any] = field(default_factory=dict)
    backend: str = "torch"
    outside: tuple[Path, ...] = ()
    positive_label: str | None = None
    answers_new_posts: bool = False

    # Finding a model

    @staticmethod
    def at(folder: Path, name: str | None = None) -> "SavedModel":
        """Return the checkpoint or ensemble in a local folder. By default, messages call it by that folder."""
        name = name or str(folder)
        if (folder / ENSEMBLE_FILE).is_file():
            listing = read_listing(folder)
            parts = tuple(migrations.ensemble_parts(listing))
            members = tuple(folder / str(member) for member in listing["members"])
            decisions = {key: listing[key] for key in listing if key not in ("format_version", "members", "parts")}
            return SavedModel(name, (folder,), members, parts, folds=(None,) * len(members), decisions=decisions)
        # A refitted checkpoint has its folds in subfolders, `member-1` and so on, beside their predictions.
        folds = None
        fold_folders = tuple(sorted(path.parent for path in folder.glob("member-*[0-9]/config.json")))
        if fold_folders and (folder / OUT_OF_FOLD_FILE).is_file():
            count = len(fold_folders)
            folds = SavedModel(str(folder), (folder,), members=fold_folders, parts=(count,), folds=(None,) * count)
        return SavedModel(name, (folder,), members=(folder,), parts=(1,), folds=(folds,))

    @staticmethod
    def find(
        names: Models | None, backend: str | None = "torch", revision: str | None = None, outside: Models = ()
    ) -> "SavedModel":
        """Find a model, with the arguments of `load_predictor`. From the Hub, only the back end's files are fetched.

        If `backend` is None, the model gets the one with which its thresholds were fitted, or else torch.
        """
        if backend is None:
            model = SavedModel.find(names, "torch", revision, outside)
            if model.tuned_backend in (None, "torch"):
                return model
            backend = str(model.tuned_backend)
        if backend not in BACKENDS:
            raise SixvotesError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
        named = [DETECTOR] if names is None else _one_or_several(names)
        if not named:
            raise SixvotesError("Name at least one model.")
        if revision and not any(map(is_hub_id, named)):
            raise SixvotesError(f"--revision chooses a version on the Hub, but {named[0]} is on this machine.")
        models = []
        for name in named:
            # None asks for the ready-made detector, even where the user has a run in a folder of that name.
            folder = find_folder(None if names is None else name, revision, backend=backend)
            models.append(SavedModel.at(folder, str(name)))
        model = replace(
            SavedModel.together(models), backend=backend, outside=tuple(map(Path, _one_or_several(outside)))
        )
        model._require_outside_files()
        return model

    def _require_outside_files(self) -> None:
        wanted = len(self.decisions.get("outside", ()))
        if self.outside and not wanted:
            raise SixvotesError("--outside goes with a blend that was fitted with it. Make one with `sixvotes blend`.")
        if len(self.outside) != wanted:
            raise SixvotesError(
                f"This blend was fitted with {wanted} of --outside's files, so `predict` and `submit` need as many, "
                "in the same order, for their own posts. Other commands cannot use it."
            )

    @staticmethod
    def together(models: Sequence["SavedModel"]) -> "SavedModel":
        """Return the plain average of all the members of several models."""
        if len(models) == 1:
            return models[0]
        mix = SavedModel(name=", ".join(model.name for model in models))
        for model in models:
            if model.is_blend:
                raise SixvotesError(
                    f"{model.name} is a blend, whose weights hold only by itself. Run `sixvotes blend` on all."
                )
            if model.aims.get("goals") or any(rule.bands for rule in model.rules.values()):
                logger.warning("warning: the targets and bands of %s do not carry over to a mix of models.", model.name)
            mix = replace(
                mix,
                folders=mix.folders + model.folders,
                members=mix.members + model.members,
                parts=mix.parts + model.parts,
                folds=mix.folds + model.folds,
            )
        return mix

    # Its stored settings

    @property
    def is_single(self) -> bool:
        """Tell whether this is one checkpoint that answers by its own config. A blend of one member is not."""
        return len(self.members) == 1 and not self.decisions

    @property
    def is_blend(self) -> bool:
        return "weights" in self.decisions

    @cached_property
    def configs(self) -> list[dict[str, Any]]:
        """Return each member's settings, from its `config.json`."""
        return [read_config(member) for member in self.members]

    @property
    def heads(self) -> list[dict[str, Any]]:
        """Return the settings of every head of every member."""
        return list(chain.from_iterable(config["heads"] for config in self.configs))

    def listed(self, *keys: str) -> list[str]:
        """Return what any member lists under these keys of its config, without repeats."""
        names = []
        for key in keys:
            for config in self.configs:
                names += config.get(key, ())
        return list(dict.fromkeys(names))

    def has_any(self, key: str) -> bool:
        """Return whether any member's config has a value under this key that is neither empty nor false."""
        return any(config.get(key) for config in self.configs)

    @property
    def data_sets(self) -> list[str]:
        """Return the catalog's names of all data sets that had a part in the model."""
        return self.listed("trained_earlier_on", "trained_on", "fitted_on")

    @property
    def files(self) -> list[Path]:
        """Return the files that the model is made of, which no command may write over."""
        files = list(self.outside)
        for folder in dict.fromkeys(self.folders + self.members):
            files += files_in(folder, *MODEL_FILES, *RUN_FILES)
        return files

    @cached_property
    def rules(self) -> Rules:
        """Return how the model as a whole answers each task."""
        by_member = [rules_from_config(config) for config in self.configs]
        rules = by_member[0] if self.is_single else with_decisions(merge_rules(by_member), self.decisions)
        return self._with_harmless_labels(rules)

    def _with_harmless_labels(self, rules: Rules) -> Rules:
        """Give each task that does not know its harmless label the opposite of `positive_label`, if it has one."""
        settled = dict(rules)
        for name, rule in rules.items():
            if not rule.task.can_flag and (harmless := rule.task.opposite_of(self.positive_label or "")):
                settled[name] = replace(rule, task=rule.task.model_copy(update={"harmless": harmless}))
        return settled

    @property
    def tasks(self) -> list[Task]:
        return [rule.task for rule in self.rules.values()]

    def task_named(self, name: str | None) -> Task:
        """Return the task of this name, or by default the first task."""
        return self.rules[choose_tasks(list(self.rules), [name] if name else [])[0]].task

    @property
    def _tuning(self) -> Mapping[str, Any]:
        """Return the settings that hold the results of `tune`: a single checkpoint's config, or else `decisions`."""
        return self.configs[0] if self.is_single else self.decisions

    @property
    def aims(self) -> dict[str, Any]:
        """Return the targets that the thresholds and bands were fitted for, as `ThresholdCriteria.stored` wrote them.

        The result is empty if there were none.
        """
        return migrations.aims(self._tuning, self.configs[0])

    @property
    def tuned_backend(self) -> str | None:
        """Return the back end on whose scores the thresholds and bands were fitted, if they were and that is known."""
        return self._tuning.get("tuned_backend")

    @property
    def kept_together(self) -> str | None:
        """Return the --keep_together column of the model's training, if it had one and its recipe is at hand."""
        for member in self.members:
            if (member / RECIPE_FILE).is_file():
                column = read_yaml(member / RECIPE_FILE).get("keep_together")
                if isinstance(column, str) and column not in ("", "null"):
                    return column
        return None

    @property
    def origin(self) -> Origin:
        """Return what a file of the model's predictions tells `score` about the model."""
        return Origin(tasks=self.tasks, has_record=self.seen.is_complete, keep_together=self.kept_together)

    def reading(self, options: ReadOptions) -> ReadOptions:
        """Return how to read the model's input: with the columns of its training, unless `options` name others."""
        trained = self.listed("context_columns")
        if set(options.context) > set(trained):
            columns = f"with the context {', '.join(trained)} and no more" if trained else "without context"
            raise SixvotesError(f"This model was trained {columns}. Leave out the context that it cannot read.")
        given: dict[str, Any] = vars(options) | {"context_column": options.context_column or trained}
        given["trained_text_columns"] = [config.get("text_column") for config in self.configs]
        return ModelInputOptions(**given)

    def digest(self) -> str:
        """Hash the settings and 256 samples of each file of weights. That is cheap, yet changes with any training.

        A job of `predict` stores the result, and resumes only with a model that gives the same.
        """
        digest = hashlib.sha256(json.dumps(self.decisions).encode() if self.decisions else b"")
        for path in self.outside:
            digest.update(path.read_bytes())
        graphs = GRAPH_FILES if self.backend in GRAPHS else []
        for member in self.members:
            digest.update((member / "config.json").read_bytes())
            for path in sorted(files_in(member, SAFETENSORS, *graphs)):
                with path.open("rb") as file:
                    for sample in range(256):
                        file.seek(path.stat().st_size * sample // 256)
                        digest.update(file.read(4096))
        return digest.hexdigest()

    # The posts that it has seen. `familiarity.py` defines familiarity, stock phrases, and answering out of fold.

    @cached_property
    def seen_by_member(self) -> list[SeenPosts]:
        return [SeenPosts.read(member) for member in self.members]

    @property
    def seen(self) -> SeenPosts:
        """Return the posts that any member has seen. A model that learns from this model inherits them."""
        return reduce(SeenPosts.__or__, self.seen_by_member)

    def for_posts(self, posts: Posts) -> "SavedModel":
        """Return the model as it should be scored on these posts, which are either new ones or its training data.

        Among new posts, a stock phrase such as "ok" is no training row, so it need not be answered out of fold.
        """
        if not self.seen.stock_phrases.keys or not are_new_posts(self.familiarity(posts, out_of_fold=False)):
            return self
        folds = tuple(run and replace(run, answers_new_posts=True) for run in self.folds)  # a None stays None
        return replace(self, answers_new_posts=True, folds=folds)

    def familiarity(self, posts: Posts, out_of_fold: bool = True) -> Ints:
        """Return [posts]: UNSEEN, FITTED, STOCK_PHRASE or LEARNT, the highest among the members that answer each post.

        With `out_of_fold`, those are the members that `predictor(out_of_fold=True)` asks. Otherwise they are all.
        """
        familiarity = Familiarity(self, posts)
        return familiarity.out_of_fold() if out_of_fold else familiarity.by_member.max(axis=0)

    def is_out_of_fold(self, posts: Posts) -> Bools:
        """Mark [posts] those that `predictor(out_of_fold=True)` answers with other members than it would new posts."""
        return Familiarity(self, posts).is_out_of_fold()

    def exposure(self, corpus: Corpus, out_of_fold: bool) -> Exposure:
        """Tell what the answering members have seen of the posts, and of their groups under --keep_together.

        `out_of_fold` chooses those members, as in `familiarity`.
        """
        groups = group_numbers(corpus)
        levels = self.familiarity(corpus.posts, out_of_fold)
        if out_of_fold and any(corpus.together):
            in_learnt_group = Familiarity(self, corpus.posts).in_learnt_group(groups)
        else:
            in_learnt_group = with_whole_groups(groups, levels == LEARNT)
        return Exposure(self.name, levels, in_learnt_group, self.seen.is_complete)

    def rules_out_of_fold(self, posts: Posts) -> Rules:
        """Return the rules by which to score these posts out of fold, with thresholds of the shape [posts, classes].

        A run with folds fits its thresholds on all of them, which would flatter its scores on those same posts. So a
        post that is answered out of fold gets the mean thresholds of the members that answer it. A blend, a tuned
        model, a mix of runs and a checkpoint without folds keep their usual rules.
        """
        folds = self.folds[0] if self.is_single else self
        if not folds or self.is_blend or self.has_any("tuned_on") or len(self.parts) > 1:
            return self.rules
        familiarity = Familiarity(folds, posts)
        member_weights = familiarity.member_weights()  # [members, posts]; on each post, their mean is one
        is_out_of_fold = familiarity.is_out_of_fold()[:, None]
        rules = {}
        for task, rule in self.rules.items():
            by_member = np.array([config["thresholds"][task] for config in folds.configs])
            by_post = member_weights.T @ by_member / len(by_member)
            rules[task] = replace(rule, thresholds=np.where(is_out_of_fold, by_post, rule.thresholds))
        return rules

    # Loading it

    def predictor(self, device: str | None = None, out_of_fold: bool = False) -> Predictor:
        """Load the weights. With `out_of_fold`, a post is answered only by the members that have not learnt it."""
        self._warn_of_limits()
        outside = []
        for path, tasks in zip(self.outside, self.decisions.get("outside", ()), strict=True):
            outside.append(OutsidePredictor(Run(path), self.rules, tasks))
        members = [self._load_member(index, device, out_of_fold) for index in range(len(self.members))]
        if self.is_single:
            return members[0]
        post_weights = self._out_of_fold_weights if out_of_fold else None
        return Ensemble([*members, *outside], self.rules, self.decisions.get("weights", {}), post_weights)

    def _load_member(self, index: int, device: str | None, out_of_fold: bool) -> Predictor:
        """Load one member. Out of fold, a refitted member passes the posts that it has learnt to its folds."""
        load = resolve_name(BACKENDS[self.backend].load)
        member: Predictor = load(self.members[index], self.backend, device)
        member.rules = self._with_harmless_labels(member.rules)  # by which it weighs a long post's pieces
        folds = self.folds[index]
        if not out_of_fold or not folds:
            return member
        folds = replace(folds, positive_label=self.positive_label)

        def is_learnt(posts: Posts) -> Bools:
            return Familiarity(self, posts).is_left_to_folds(index)

        return RefittedModel(member, is_learnt, cache(lambda: folds.predictor(device, out_of_fold=True)))

    def _out_of_fold_weights(self, posts: Posts) -> Floats:
        """Return [members + outside files, posts]. An outside file answers every post."""
        return np.vstack([Familiarity(self, posts).member_weights(), np.ones((len(self.outside), len(posts)))])

    def _warn_of_limits(self) -> None:
        if self.has_any("trained_on_sample"):
            logger.warning("This model was trained on %s.", SAMPLE_NOTICE)
        tasks_with_bands = [rule.task for rule in self.rules.values() if rule.bands]
        migrations.warn_of_old_bands(self.name, self.configs[0], self.tasks, tasks_with_bands)
        if self.tuned_backend not in (None, BACKENDS[self.backend].scores_of):
            logger.warning(
                "warning: the thresholds of %s were fitted to the scores of %s, so its targets need not hold with %s. "
                "Use that back end, or run `tune` again with this one.",
                self.name,
                self.tuned_backend,
                self.backend,
            )
