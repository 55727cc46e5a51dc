"""The usual names of columns, and which of a table's columns plays each part."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ...errors import SixvotesError, did_you_mean
from ..corpus import SPLITS
from ..options import AmbiguousError, ReadOptions
from ..reading.table import KEY_COLUMN, KnownName, Table, name_key
from ..tasks import BUILT_IN, Task, built_in
from .cells import is_missing, is_number

# Earlier names win, except for the text, where two different columns are ambiguous.
USUAL_NAMES = {
    "id": "id_exist id rewire_id tweet_id post_id item_id text_id comment_id message_id case_id hitid uid "
    "unit_id rev_id entry_id",
    "text": "text tweet post comment message sentence content body tweet_text full_text comment_text texto tweets",
    "language": "lang language idioma",
    "split": "split partition subset",
    "annotator": "annotator annotator_id rater rater_id worker worker_id workerid coder coder_id labeler labeller",
}
ROLES = {role: names.split() for role, names in USUAL_NAMES.items()}
ANSWER_COLUMNS = ("votes", "annotations", "labels", "annotator_labels", "soft_label", "label", "vote", "annotation")
VERDICT_COLUMNS = ("hard_label", "final_label", "gold_label", "gold", "majority_label", "majority", "etiqueta")
SEXISM_COLUMNS = ("sexist", "is_sexist", "sexism")
# These often hold something else, such as the group that is attacked.
VAGUE_COLUMNS = ("value", "class", "target", "category", "prediction", "predicted_label", "pred")
LABEL_NAMES = (*ANSWER_COLUMNS, *VERDICT_COLUMNS, *SEXISM_COLUMNS, *VAGUE_COLUMNS)
# The last part of a nested column's name, as in annotations.label and annotations.user.
ANSWER_NAMES = ("label", "labels", "vote", "votes", "choices", "rating", "value", "annotation", "judgment", "judgement")
VOTER_NAMES = (*ROLES["annotator"], "user", "user_id", "username", "completed_by")
TOTAL_NAMES = (
    *("number_annotators", "n_annotators", "num_annotators", "number_of_annotators", "annotator_count"),
    *("total_votes", "votes_total", "n_votes", "num_votes", "total", "n"),
)
_IN_PLACE_OF_A_COLUMN = {"id": ("none",), "annotator": ("none", "rows")}
_CONTEXT = (
    "the context. Give it with --context_file, name other columns with --context_column, or pass --context_column none"
)


def split_named_by(name: str) -> str:
    """`train`, `dev` or `test` if exactly one is a word of the name, as in DEV_ES; otherwise empty."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    found = [split for split, spellings in SPLITS.items() if words.intersection(spellings)]
    return found[0] if len(found) == 1 else ""


def stem(name: str) -> str:
    """A task's column without the word "label": `labels_task1`, `Task 1 label` and `task1` agree."""
    key = re.sub(r"task_(?=\d)", "task", name_key(name))
    return re.sub(r"^(labels?|votes)_|_(labels?|votes)$", "", key)


@lru_cache(maxsize=4096)
def leaf(title: str) -> str:
    return name_key(title.rpartition(".")[2])


def flagged_columns(options: ReadOptions) -> list[str]:
    """Of labels and counts."""
    entries = [
        *options.label_column,
        *(entry for entry in options.count_column if not re.fullmatch(r"total=\d+", entry)),
    ]
    return [entry.rpartition("=")[2] for entry in entries if options.label_column != ["none"]]


def flagged_names(options: ReadOptions) -> list[str]:
    by_role = (name for role in ROLES if (name := getattr(options, f"{role}_column")) not in ("none", "rows"))
    single = [*by_role, *options.trained_text_columns, options.keep_together]
    return [*filter(None, single), *flagged_columns(options), *options.context]


def with_together_column(table: Table, options: ReadOptions) -> Table:
    """Set the column of --keep_together aside, so that it is not taken for labels, annotators or the posts' ids."""
    if not options.keep_together or not (found := find(table, options.keep_together)):
        return table
    title, columns = found[0], dict(table.columns)
    other_uses = [
        *flagged_names(replace(options, keep_together=None)),
        *ROLES["text"],
        *ROLES["language"],
        "id",
        "split",
    ]
    cells = columns[title] if name_key(title) in map(name_key, other_uses) else columns.pop(title)
    answers = [other for other in table.answer_columns if other != title]
    return replace(table, columns=columns, together=(title, cells), answer_columns=answers)


def has_flagged_column(table: Table, options: ReadOptions) -> bool:
    return any(find(table, name) for name in flagged_columns(options))


def header_names(options: ReadOptions, tasks: Iterable[Task] = ()) -> KnownName:
    every_task = [*tasks, *(task for name in BUILT_IN for task in built_in(name))]
    names = [
        *(name for usual in ROLES.values() for name in usual),
        *flagged_names(options),
        *(name for task in every_task for name in task.column or [task.name]),
        *(name for name in LABEL_NAMES if name != "sexist"),  # that one is also a label
    ]
    stems = {stem(name) for name in names} - {"", "sexist"}
    return lambda name: stem(name) in stems


def named(table: Table, names: Sequence[str]) -> list[str]:
    """The table's columns with one of these names, in the order of the names."""
    return [title for name in names for title in table.columns if name_key(title) == name]


def nested_answers(table: Table) -> list[str]:
    """Without a model's predictions or an annotator's drafts, which tools export beside the votes."""
    titles = [title for title in table.columns if "." in title and leaf(title) in ANSWER_NAMES]
    titles = [title for title in titles if not re.match("pred|draft|suggest|model", title.lower())]
    return list(dict.fromkeys([*titles, *(title for title in table.answer_columns if "." in title)]))


def find(table: Table, name: str) -> list[str]:
    """A column by its name, or the one nested column of answers that has this name in its path."""
    found = [name] if name in table.columns else named(table, [name_key(name)])
    inside = [title for title in nested_answers(table) if name_key(name) in map(name_key, title.split("."))]
    return found or (inside if len(inside) == 1 else [])


def text_columns(table: Table, options: ReadOptions) -> list[str]:
    if options.text_column:
        return [title for title in table.columns if name_key(title) == name_key(options.text_column)]
    # Members that would each read another column make the table ambiguous, as two usual names do.
    titles = []
    for name in options.trained_text_columns:
        trained = find(table, name) if name else []
        titles += trained[:1] or _usual_text_columns(table, options)
    return list(dict.fromkeys(titles))


def _usual_text_columns(table: Table, options: ReadOptions) -> list[str]:
    context = {title for name in options.context for title in find(table, name)}
    inside = [title for title in table.columns if "." in title and leaf(title) in ROLES["text"]]  # such as data.text
    inside = [title for title in inside if not any(isinstance(cell, list) for cell in table.columns[title])]
    found = [title for title in named(table, ROLES["text"]) if not _holds_ratings(table, title)]
    return [title for title in found or inside or named(table, ["post_tokens"]) if title not in context]


def _holds_ratings(table: Table, title: str) -> bool:
    """A column called `content` may hold an annotator's rating of it."""
    return name_key(title) == "content" and all(is_number(cell) or is_missing(cell) for cell in table.columns[title])


def require_column(table: Table, name: str, flag: str) -> str:
    if not (found := find(table, name)):
        raise SixvotesError(
            f"{table.name} has no column {name!r} for {flag}.{did_you_mean(name, table.columns)} {list_columns(table)}"
        )
    return found[0]


def list_columns(table: Table) -> str:
    shown = [repr(title[:40]) for title in table.columns if title != KEY_COLUMN]
    return f"Its columns are {', '.join(shown[:20])}{', ...' if len(shown) > 20 else ''}."


@dataclass(frozen=True)
class Roles:
    id: str | None
    text: str | None
    language: str | None
    split: str | None
    annotator: str | None
    context: dict[str, str]  # each column's title, by the name that it was asked for
    row_mode: str = ""  # what --annotator_column says in place of a column: `rows` or `none`


def find_roles(table: Table, options: ReadOptions, has_text: bool = True) -> Roles:
    """With `has_text` false, the table holds labels only, and column flags are not meant for it."""
    roles: dict[str, str | None] = {}
    context = {name: require_column(table, name, _CONTEXT) for name in options.context if has_text}
    for role, usual in ROLES.items():
        wanted = getattr(options, f"{role}_column")
        if wanted in _IN_PLACE_OF_A_COLUMN.get(role, ()) and not find(table, wanted):
            roles[role] = None
            continue
        if wanted and (has_text or named(table, [name_key(wanted)])):
            roles[role] = require_column(table, wanted, f"--{role}_column")
            continue
        found = (text_columns(table, options) if has_text else []) if role == "text" else named(table, usual)
        if role == "text" and any(table.columns[other] != table.columns[found[0]] for other in found[1:]):
            raise AmbiguousError(f"{table.name} has several columns of posts", [{"text_column": one} for one in found])
        roles[role] = found[0] if found else None
    if roles["annotator"] and not options.id_column:
        # With a row per annotator, one id may number the votes and another the posts.
        posts = (t for t in named(table, ROLES["id"]) if len(set(map(repr, table.columns[t]))) < len(table))
        roles["id"] = next(posts, roles["id"])
    if roles["id"] is None and KEY_COLUMN in table.columns and not options.id_column:
        roles["id"] = KEY_COLUMN
    for title in context.values():
        if title == roles["text"] or (roles["text"] is None and name_key(title) in ROLES["text"]):
            raise SixvotesError(
                f"{table.name}: {title!r} cannot hold both the posts and their context. Check --context_column, "
                "or name the posts with --text_column."
            )
    is_unnamed = roles["annotator"] is None and options.annotator_column in _IN_PLACE_OF_A_COLUMN["annotator"]
    return Roles(**roles, context=context, row_mode=str(options.annotator_column) if is_unnamed else "")
