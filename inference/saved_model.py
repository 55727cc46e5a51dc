"""Any finished model, on disk or on the Hub: one checkpoint, an ensemble, a blend, or several named together."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ..configs import read_yaml
from ..data_prep.corpus import Corpus
from ..data_prep.data_sets import SAMPLE_NOTICE
from ..data_prep.judging import LEARNT, STOCK_PHRASE, Exposure, are_new_posts
from ..data_prep.options import ModelInputOptions, ReadOptions
from ..data_prep.posts import Posts
from ..data_prep.run_origin import Origin
from ..data_prep.runs import Run
from ..data_prep.splits import group_numbers, with_whole_groups
from ..data_prep.tasks import Task, choose_tasks
from ..errors import SixvotesError
from ..files import files_in
from ..metrics.scheme import Bools, Floats, Ints
from ..storage.checkpoints import (
    DETECTOR,
    ENSEMBLE_FILE,
    GRAPH_FILES,
    MODEL_FILES,
    OUT_OF_FOLD_FILE,
    RECIPE_FILE,
    RUN_FILES,
    detector_folder,
    find_folder,
    is_detector,
    is_hub_id,
    read_config,
    read_listing,
)
from ..storage.formats import BACKENDS, EXPORTED, SAFETENSORS
from ..storage.migrations import ensemble_parts, format_2_aims, is_older
from ..storage.seen_posts import SeenPosts
from .answering import Rules, rules_from_config
from .ensemble import Ensemble, OutsidePredictor, WithStandIns, merge_rules, with_decisions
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
    """Load `model`, a folder or a Hub id, or else the detector. Several, or an ensemble's folder, are averaged.

    `backend` is `torch`, `onnx` or `onnx-int8`. `revision` is a branch, tag or commit on the Hub. `outside` are the
    files of probabilities that a blend needs, if it was fitted with any.
    """
    saved = SavedModel.find(model, backend, revision, outside)
    predictor = saved.predictor(device)
    predictor.source = saved
    return predictor


def _as_sequence(names: Models) -> Sequence[str | Path]:
    return [names] if isinstance(names, str | Path) else names


@dataclass(frozen=True)
class SavedModel:
    """This class answers questions about a model without its weights, which only `predictor` loads."""

    name: str
    folders: tuple[Path, ...]  # as they were named
    members: tuple[Path, ...]  # the checkpoints that answer together
    parts: tuple[int, ...]  # how many members each run has. One run's members can stand in for each other.
    decisions: Mapping[str, Any]  # an ensemble's `weights`, `outside`, `thresholds`, `bands` and `aims`
    backend: str = "torch"
    outside: tuple[Path, ...] = ()  # files of other systems' probabilities
    positive_label: str | None = None  # what the user says of a task whose harmful label is not stored
    # For each member that was refitted on all its data, the run's folds, which answer the posts that it has learnt.
    folds: tuple["SavedModel | None", ...] = ()
    answers_new_posts: bool = False  # then a stock phrase is no training row, and need not be answered out of fold

    @staticmethod
    def at(folder: Path, name: str | None = None) -> "SavedModel":
        if not (folder / ENSEMBLE_FILE).is_file():
            members = tuple(sorted(path.parent for path in folder.glob("member-*[0-9]/config.json")))
            was_refitted = members and (folder / OUT_OF_FOLD_FILE).is_file()
            folds = SavedModel(str(folder), (folder,), members, (len(members),), {}) if was_refitted else None
            return SavedModel(name or str(folder), (folder,), (folder,), (1,), {}, folds=(folds,))
        listing = read_listing(folder)
        members = tuple(folder / str(member) for member in listing["members"])
        parts = ensemble_parts(listing)
        decisions = {key: value for key, value in listing.items() if key not in ("format_version", "members", "parts")}
        return SavedModel(
            name or str(folder), (folder,), members, tuple(parts), decisions, folds=(None,) * len(members)
        )

    @staticmethod
    def find(
        names: Models | None, backend: str | None = "torch", revision: str | None = None, outside: Models = ()
    ) -> "SavedModel":
        """Find what `--model` names, or else the detector. From the Hub, only the back end's files are fetched.

        Without a `backend`, the model gets the one with which its thresholds were fitted.
        """
        if backend is None:
            model = SavedModel.find(names, "torch", revision, outside)
            if model.tuned_backend in (None, "torch"):
                return model
            backend = str(model.tuned_backend)
        if backend not in BACKENDS:
            raise SixvotesError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
        named = [DETECTOR] if names is None else _as_sequence(names)
        if not named:
            raise SixvotesError("Name at least one model.")
        if revision and not any(map(is_hub_id, named)):
            raise SixvotesError(f"--revision chooses a version on the Hub, but {named[0]} is on this machine.")
        folders = []
        for name in named:
            if names is None or is_detector(name):
                folders.append(detector_folder(backend))
            else:
                folders.append(find_folder(name, revision, [BACKENDS[backend].downloads]))
        models = [SavedModel.at(folder, str(name)) for folder, name in zip(folders, named, strict=True)]
        model = replace(SavedModel.together(models), backend=backend, outside=tuple(map(Path, _as_sequence(outside))))
        wanted = len(model.decisions.get("outside", ()))
        if len(model.outside) != wanted:
            raise SixvotesError(
                f"This blend was fitted with {wanted} of --outside's files, so `predict` and `submit` need as many, "
                "in the same order, for their own posts. Other commands cannot use it."
                if wanted
                else "--outside goes with a blend that was fitted with it. Make one with `sixvotes blend`."
            )
        return model

    @staticmethod
    def together(models: Sequence["SavedModel"]) -> "SavedModel":
        """Return the plain average of several models."""
        if len(models) == 1:
            return models[0]
        for model in models:
            if model.is_blend:
                raise SixvotesError(
                    f"{model.name} is a blend, whose weights hold only by itself. Run `sixvotes blend` on all."
                )
            if model.aims.get("goals") or any(rule.bands for rule in model.rules.values()):
                logger.warning("warning: the targets and bands of %s do not carry over to a mix of models.", model.name)
        return SavedModel(
            name=", ".join(model.name for model in models),
            folders=tuple(folder for model in models for folder in model.folders),
            members=tuple(member for model in models for member in model.members),
            parts=tuple(size for model in models for size in model.parts),
            decisions={},
            folds=tuple(folds for model in models for folds in model.folds),
        )

    @property
    def is_single(self) -> bool:
        return len(self.members) == 1 and not self.decisions

    @property
    def is_blend(self) -> bool:
        return "weights" in self.decisions

    @cached_property
    def configs(self) -> list[dict[str, Any]]:
        return [read_config(member) for member in self.members]

    def listed(self, *fields: str) -> list[str]:
        """Return what any member lists under these fields of its config, without repeats."""
        return list(
            dict.fromkeys(name for field in fields for config in self.configs for name in config.get(field, ()))
        )

    def has_any(self, field: str) -> bool:
        return any(config.get(field) for config in self.configs)

    @property
    def data_sets(self) -> list[str]:
        """Return the catalog's names of all data sets that had a part in the model."""
        return self.listed("trained_earlier_on", "trained_on", "fitted_on")

    @property
    def files(self) -> list[Path]:
        """Return the files that the model is made of, which no command may write over."""
        folders = dict.fromkeys([*self.folders, *self.members])
        found = [path for folder in folders for path in files_in(folder, *MODEL_FILES, *RUN_FILES)]
        return [*found, *self.outside]

    @cached_property
    def rules(self) -> Rules:
        by_member = [rules_from_config(config) for config in self.configs]
        rules = by_member[0] if self.is_single else with_decisions(merge_rules(by_member), self.decisions)
        for name, rule in rules.items():
            if not rule.task.can_flag and (harmless := rule.task.opposite_of(self.positive_label or "")):
                rules[name] = replace(rule, task=rule.task.model_copy(update={"harmless": harmless}))
        return rules

    @property
    def tasks(self) -> list[Task]:
        return [rule.task for rule in self.rules.values()]

    def task_named(self, name: str | None) -> Task:
        """Return the task of this name, or by default the first task."""
        return self.rules[choose_tasks(list(self.rules), [name] if name else [])[0]].task

    @property
    def aims(self) -> dict[str, Any]:
        """Return the targets that the model's thresholds and bands were fitted for."""
        stored = self.configs[0] if self.is_single else self.decisions
        return stored.get("aims") or format_2_aims(self.configs[0].get("tuned_on"), list(stored.get("bands", ())))

    @property
    def tuned_backend(self) -> str | None:
        """Return the back end on whose scores the thresholds and bands were fitted, if they were and that is known."""
        stored = self.configs[0] if self.is_single else self.decisions
        return stored.get("tuned_backend")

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
        """Hash the config and a sample of each file of weights. That is cheap, yet changes with any training."""
        digest = hashlib.sha256(json.dumps(self.decisions).encode() if self.decisions else b"")
        for path in self.outside:
            digest.update(path.read_bytes())
        graphs = GRAPH_FILES if self.backend in EXPORTED else []
        for member in self.members:
            digest.update((member / "config.json").read_bytes())
            for path in sorted(files_in(member, SAFETENSORS, *graphs)):
                with path.open("rb") as file:
                    for part in range(256):
                        file.seek(path.stat().st_size * part // 256)
                        digest.update(file.read(4096))
        return digest.hexdigest()

    @cached_property
    def seen_by_member(self) -> list[SeenPosts]:
        return [SeenPosts.read(member) for member in self.members]

    @property
    def seen(self) -> SeenPosts:
        """Return the posts that any member has seen. A model that learns from this model inherits them."""
        return reduce(SeenPosts.__or__, self.seen_by_member)

    @property
    def kept_together(self) -> str | None:
        """Return the --keep_together column of the model's training, if it had one and its recipe is at hand."""
        recipes = [read_yaml(path) for member in self.members if (path := member / RECIPE_FILE).is_file()]
        columns = [recipe.get("keep_together") for recipe in recipes]
        return next((column for column in columns if isinstance(column, str) and column not in ("", "null")), None)

    @property
    def origin(self) -> Origin:
        return Origin(tasks=self.tasks, has_record=self.seen.is_complete, keep_together=self.kept_together)

    def for_posts(self, posts: Posts) -> "SavedModel":
        """Return the model as it should answer these posts, which are new ones or else its training data."""
        if not self.seen.stock_phrases.keys or not are_new_posts(self.familiarity(posts, out_of_fold=False)):
            return self
        folds = tuple(run and replace(run, answers_new_posts=True) for run in self.folds)
        return replace(self, answers_new_posts=True, folds=folds)

    def _familiarity_by_member(self, posts: Posts) -> Ints:
        """Return UNSEEN, FITTED, STOCK_PHRASE or LEARNT, with a row for each member and a column for each post."""
        records = zip(self.seen_by_member, self.configs, strict=True)
        return np.array([record.familiarity(posts, config.get("context_columns", ())) for record, config in records])

    def _needs_folds(self, familiarity: Ints) -> Bools:
        """Mark the posts that a refitted member leaves to its folds."""
        return familiarity >= (LEARNT if self.answers_new_posts else STOCK_PHRASE)

    def _familiarity_by_part(self, posts: Posts) -> list[Ints]:
        """Return the members' familiarity in a matrix for each part. A refitted member has that of its folds."""
        by_member = self._familiarity_by_member(posts)
        for row, folds in zip(by_member, self.folds, strict=False):
            if folds:
                row[:] = np.where(self._needs_folds(row), folds.familiarity(posts), row)
        parts = np.split(by_member, np.cumsum(self.parts)[:-1])
        if self.answers_new_posts:
            return [np.where(part.max(axis=0) == STOCK_PHRASE, STOCK_PHRASE, part) for part in parts]
        return parts

    def familiarity(self, posts: Posts, out_of_fold: bool = True) -> Ints:
        """Return UNSEEN, FITTED, STOCK_PHRASE or LEARNT for each post, as `predictor(out_of_fold=...)` answers it."""
        if not out_of_fold:
            return np.asarray(self._familiarity_by_member(posts).max(axis=0))
        return np.asarray(np.max([part.min(axis=0) for part in self._familiarity_by_part(posts)], axis=0))

    def is_out_of_fold(self, posts: Posts) -> Bools:
        """Mark the posts that some members know better than others, and so leave to the others or to their folds."""
        marked = [np.ptp(part, axis=0) > 0 for part in self._familiarity_by_part(posts)]
        if any(self.folds):
            members = zip(self._familiarity_by_member(posts), self.folds, strict=True)
            marked += [self._needs_folds(row) for row, folds in members if folds]
        return np.asarray(np.any(marked, axis=0))

    def _in_learnt_group(self, posts: Posts, groups: Ints) -> Bools:
        """Mark each post for which a member that answers it out of fold has learnt a post of its group."""
        by_member = self._familiarity_by_member(posts)
        marked = np.array([with_whole_groups(groups, row == LEARNT) for row in by_member])
        for place, folds in enumerate(self.folds):
            if folds:
                is_left_to_folds = self._needs_folds(by_member[place])
                marked[place, is_left_to_folds] = folds._in_learnt_group(posts, groups)[is_left_to_folds]
        has_a_say = self._out_of_fold_factors(posts)[: len(self.members)] > 0
        return np.asarray((marked & has_a_say).any(axis=0))

    def exposure(self, corpus: Corpus, out_of_fold: bool) -> Exposure:
        """Tell what the model has seen of the posts, as `predictor(out_of_fold=...)` answers them."""
        posts, groups = corpus.posts, group_numbers(corpus)
        familiarity = self.familiarity(posts, out_of_fold)
        if out_of_fold and any(corpus.together):
            in_learnt_group = self._in_learnt_group(posts, groups)
        else:
            in_learnt_group = with_whole_groups(groups, familiarity == LEARNT)
        return Exposure(self.name, familiarity, in_learnt_group, self.seen.is_complete)

    def rules_out_of_fold(self, posts: Posts) -> Rules:
        """Return the rules with a row of thresholds for each post. Out of fold, they are the answering members' own.

        A run with folds fits its thresholds on all of them, which would flatter its scores on those same posts.
        """
        folds = self.folds[0] if self.is_single else self
        if not folds or self.is_blend or self.has_any("tuned_on") or len(self.parts) > 1:
            return self.rules
        factors, is_out_of_fold = folds._out_of_fold_factors(posts), folds.is_out_of_fold(posts)[:, None]
        rules = {}
        for task, rule in self.rules.items():
            by_member = np.array([config["thresholds"][task] for config in folds.configs])
            thresholds = np.where(is_out_of_fold, factors.T @ by_member / len(by_member), rule.thresholds)
            rules[task] = replace(rule, thresholds=thresholds)
        return rules

    def _with_stand_ins(
        self, member: Predictor, record: SeenPosts, folds: "SavedModel", device: str | None
    ) -> Predictor:
        def is_learnt(posts: Posts) -> Bools:
            return self._needs_folds(record.familiarity(posts, member.context_columns))

        return WithStandIns(member, is_learnt, cache(lambda: folds.predictor(device, out_of_fold=True)))

    def _out_of_fold_factors(self, posts: Posts) -> Floats:
        """Return factors by member and post that give a part's weight to the members that know the post least."""
        factors = []
        for part in self._familiarity_by_part(posts):
            knows_least = part == part.min(axis=0)
            factors.append(knows_least / knows_least.mean(axis=0))
        return np.vstack([*factors, np.ones((len(self.outside), len(posts)))])

    def predictor(self, device: str | None = None, out_of_fold: bool = False) -> Predictor:
        """Load the weights. With `out_of_fold`, a post is answered only by the members that have not learnt it."""
        if self.has_any("trained_on_sample"):
            logger.warning("This model was trained on %s.", SAMPLE_NOTICE)
        if is_older(self.configs[0]) and any(task.harmless_column for task in self.tasks):
            logger.warning("warning: %s takes its harmful label for NO, so it has no bands. Train it again.", self.name)
        if any(rule.bands and not rule.task.can_flag for rule in self.rules.values()):
            logger.warning(
                "warning: the bands of %s take its first label for the harmless one, which was a guess. Run `tune` "
                "again, with --positive_label.",
                self.name,
            )
        if self.tuned_backend not in (None, BACKENDS[self.backend].scores_of):
            logger.warning(
                "warning: the thresholds of %s were fitted to the scores of %s, so its targets need not hold with %s. "
                "Use that back end, or run `tune` again with this one.",
                *(self.name, self.tuned_backend, self.backend),
            )
        files = zip(self.outside, self.decisions.get("outside", ()), strict=True)
        outside = [OutsidePredictor(Run(path), self.rules, tasks) for path, tasks in files]
        load = resolve_name(BACKENDS[self.backend].load)
        members: list[Predictor] = [load(member, self.backend, device) for member in self.members]
        if self.is_single:
            members[0].rules = self.rules
        for place, folds in enumerate(self.folds if out_of_fold else ()):
            if folds:
                members[place] = self._with_stand_ins(members[place], self.seen_by_member[place], folds, device)
        if self.is_single:
            return members[0]
        factors = self._out_of_fold_factors if out_of_fold else None
        return Ensemble([*members, *outside], self.rules, self.decisions.get("weights", {}), factors)
