"""The usual titles of columns, and which column holds the posts, their ids, their split and their annotators.

A title is a column's header as the table has it. A name is what a flag or one of the lists here calls a column. They
are compared by `name_key`, so every name in these lists must be in lower case, with `_` between its words. A role is
one of the keys of `ROLES`, and has the flag --ROLE_column. The title of a nested column is its dotted path, such as
`annotations.label` (see `nesting.py`).
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from ...errors import SixvotesError, did_you_mean
from ..options import AmbiguousError, ReadOptions
from ..reading.table import KEY_COLUMN, Ballots, KnownName, Table, name_key
from ..tasks import BUILT_IN, Task, built_in
from .plan import ROWS_ARE, Roles

# By role. Earlier names win, except for the text, where two different columns bring a question.
_USUAL_NAMES = {
    "id": "id_exist id rewire_id tweet_id post_id item_id text_id comment_id message_id case_id hitid uid "
    "unit_id rev_id entry_id",
    "text": "text tweet post comment message sentence content body tweet_text full_text comment_text texto tweets",
    "language": "lang language idioma",
    "split": "split partition subset",
    "annotator": "annotator annotator_id rater rater_id worker worker_id workerid coder coder_id labeler labeller",
}
ROLES = {role: names.split() for role, names in _USUAL_NAMES.items()}
VOTE_NAMES = ("votes", "annotations", "annotator_labels")  # a list under these has a label for each annotator
ANSWER_COLUMNS = (*VOTE_NAMES, "labels", "soft_label", "label", "vote", "annotation", "etiqueta")  # people's answers
# These hold the one label that was settled on.
VERDICT_COLUMNS = ("hard_label", "final_label", "gold_label", "label_gold", "gold", "majority_label", "majority")
VAGUE_COLUMNS = ("value", "class", "target", "category")  # these often hold something else, such as who is attacked
LABEL_NAMES = (*ANSWER_COLUMNS, *VERDICT_COLUMNS, *VAGUE_COLUMNS)
PREDICTED_NAMES = ("prediction", "predictions", "predicted", "predicted_label", "pred", "y_pred", "model_prediction")
# The last part of a nested column's title, as in annotations.label and annotations.user.
ANSWER_NAMES = ("label", "labels", "vote", "votes", "choices", "rating", "value", "annotation", "judgment", "judgement")
VOTER_NAMES = (*ROLES["annotator"], "user", "user_id", "username", "completed_by")
# These hold a post's number of annotators.
TOTAL_NAMES = (
    *("number_annotators", "n_annotators", "num_annotators", "number_of_annotators", "annotator_count"),
    *("total_votes", "votes_total", "n_votes", "num_votes", "total", "n"),
)
_NO_COLUMN = {"id": ("none",), "split": ("none",), "annotator": tuple(ROWS_ARE)}  # what a role's flag may say instead
# In the message of `require_column`, this stands in the place of a flag.
_CONTEXT_HINT = (
    "the context. Give it with --context_file, name other columns with --context_column, or pass --context_column none"
)


@lru_cache(maxsize=4096)
def stem(name: str) -> str:
    """Return a title's `name_key` without `label` or `votes` at either end, so that variants of a title agree.

    `labels_task1`, `Task 1 label` and `task1` all give `task1`. A title that is only that word stays as it is.
    """
    key = re.sub(r"task_(?=\d)", "task", name_key(name))
    return re.sub(r"^(labels?|votes)_|_(labels?|votes)$", "", key)


@lru_cache(maxsize=4096)
def leaf(title: str) -> str:
    """Return the `name_key` of a title's last dotted part, which is `user` for `annotations.User`."""
    return name_key(title.rpartition(".")[2])


def task_and_column(entry: str) -> tuple[str, str]:
    """Split an entry of --label_column, which is TASK=COLUMN or COLUMN. The task of the latter is "".

    An `=` that follows a bracket is part of the title, as in `rude (1=yes)`.
    """
    task, equals, column = entry.partition("=")
    return (task, column) if equals and not re.search(r"[(\[]", task) else ("", entry)


def flagged_columns(options: ReadOptions) -> list[str]:
    """List the names that --label_column and --count_column give, without any TASK= or LABEL= before them."""
    if options.label_column == ["none"]:
        return []
    counts = [entry.split("=", 1)[-1] for entry in options.count_column if not re.fullmatch(r"total=\d+", entry)]
    return [column for _, column in map(task_and_column, options.label_column)] + counts


def flagged_names(options: ReadOptions) -> list[str]:
    """List the names of columns that any flag gives. Words such as `none` and `files` name no column."""
    names = [getattr(options, f"{role}_column") for role in ROLES]
    names += [*options.trained_text_columns, options.keep_together, *flagged_columns(options), *options.context]
    return [name for name in names if name not in (None, "", "files", *ROWS_ARE)]


def with_together_column(table: Table, options: ReadOptions) -> Table:
    """Copy the column of --keep_together into `Table.together`. A table without that column is returned as it is.

    The column also leaves `Table.columns`, so that a title such as `post_id` or `category` is not taken for the ids or
    the labels. It stays if another flag names it too, or if it is the text, the language, `id` or `split`.
    """
    if not options.keep_together or not (found := find(table, options.keep_together)):
        return table
    title = found[0]
    other_flags = flagged_names(replace(options, keep_together=None))
    columns = dict(table.columns)
    if name_key(title) not in (*map(name_key, other_flags), *ROLES["text"], *ROLES["language"], "id", "split"):
        del columns[title]
    answers = [other for other in table.answer_columns if other != title]
    return replace(table, columns=columns, together=(title, table.columns[title]), answer_columns=answers)


def header_names(options: ReadOptions, tasks: Iterable[Task] = ()) -> KnownName:
    """Return a function that tells whether a title is known: a usual one, one that a flag names, or a task's.

    The readers of files tell a header from the rows above it by such titles. The built-in tasks count besides `tasks`.
    """
    names = [*chain(*ROLES.values()), *LABEL_NAMES, *PREDICTED_NAMES, *flagged_names(options)]
    for definition in (tasks, *map(built_in, BUILT_IN)):
        for task in definition:
            names += task.column or [task.name]
    stems = set(map(stem, names)) - {"", "sexist"}  # `sexist` is also a label, and so may stand in a row of data
    return lambda name: stem(name) in stems


def named(table: Table, names: Sequence[str]) -> list[str]:
    """List the titles whose `name_key` is among the names, in the order of the names."""
    found = [title for title in table.columns if name_key(title) in names]
    return sorted(found, key=lambda title: names.index(name_key(title)))


def nested_answers(table: Table) -> list[str]:
    """List the nested columns of answers, without the predictions and drafts that tools export beside them."""
    titles = []
    for title in table.columns:
        is_answer = leaf(title) in ANSWER_NAMES and not re.match("pred|draft|suggest|model", title.lower())
        if "." in title and (is_answer or title in table.answer_columns):
            titles.append(title)
    return titles


def find(table: Table, name: str) -> list[str]:
    """List the columns that a user's name for one can mean, the best first. The list is empty if there is none.

    The exact title wins over those that differ in case or punctuation. Failing both, the name may be a part of the path
    of exactly one nested column of answers, as `rude` is of `annotations.result.rude.choices`.
    """
    found = [name] if name in table.columns else named(table, [name_key(name)])
    inside = [title for title in nested_answers(table) if name_key(name) in map(name_key, title.split("."))]
    return found or (inside if len(inside) == 1 else [])


def text_columns(table: Table, options: ReadOptions) -> list[str]:
    """List the columns that are declared to hold the posts. `find_roles` asks if there are several that differ.

    Without --text_column, that is the column on which a model was trained, or else any with a usual title. The members
    of an ensemble may each have been trained on another column.
    """
    if options.text_column:
        return named(table, [name_key(options.text_column)])
    titles = []
    for name in options.trained_text_columns:
        if name and (found := find(table, name)):
            titles.append(found[0])
        else:
            titles += _usual_text_columns(table, options)
    return list(dict.fromkeys(titles))


def _usual_text_columns(table: Table, options: ReadOptions) -> list[str]:
    """List the columns with a usual title for posts, except those that are asked for as context."""
    inside = [title for title in table.columns if leaf(title) in ROLES["text"]]  # such as data.text
    # A list, as under annotations.comment, has the annotators' remarks.
    inside = [title for title in inside if {list, Ballots}.isdisjoint(map(type, table.columns[title]))]
    found = named(table, ROLES["text"]) or inside or named(table, ["post_tokens"])  # HateXplain's list of words
    return [title for title in found if name_key(title) not in map(name_key, options.context)]


def require_column(table: Table, name: str, flag: str) -> str:
    """Return the title that `find` gives for a name, or refuse the `flag` that named it."""
    if not (found := find(table, name)):
        raise SixvotesError(
            f"{table.name} has no column {name!r} for {flag}.{did_you_mean(name, table.columns)} {list_columns(table)}"
        )
    return found[0]


def list_columns(table: Table) -> str:
    """Return a sentence that lists the table's columns, to end a message."""
    shown = [repr(title[:40]) for title in table.columns if title != KEY_COLUMN]
    return f"Its columns are {', '.join(shown[:20])}{', ...' if len(shown) > 20 else ''}."


def _column_for(role: str, table: Table, options: ReadOptions, has_text: bool) -> str | None:
    """Return the title of the column with a role other than the text's, or None if there is none.

    A column that the role's flag names wins, even if it is called `none`. A table of posts must have that column,
    whereas a table without `has_text` falls back on the usual titles.
    """
    wanted = getattr(options, f"{role}_column")
    if wanted and (found := find(table, wanted)):
        return found[0]
    if wanted in _NO_COLUMN.get(role, ()):
        return None
    if wanted and has_text and wanted != "files":  # --annotator_column files is for `../file_roles.py`
        return require_column(table, wanted, f"--{role}_column")
    found = named(table, ROLES[role])
    if role == "id" and KEY_COLUMN in table.columns:
        found.append(KEY_COLUMN)
    return next(iter(found), None)


def _text_column(table: Table, options: ReadOptions) -> str | None:
    if options.text_column:
        return require_column(table, options.text_column, "--text_column")
    found = text_columns(table, options)
    if any(table.columns[other] != table.columns[found[0]] for other in found[1:]):
        readings = [{"text_column": title} for title in found]
        raise AmbiguousError(f"{table.name} has several columns of posts", readings, table)
    return next(iter(found), None)


def _context_columns(table: Table, options: ReadOptions, text: str | None) -> dict[str, str]:
    """Map each name under --context_column to its title. `text` is the title of the posts, if they were found."""
    context = {name: require_column(table, name, _CONTEXT_HINT) for name in options.context}
    for title in context.values():
        if title == text or (not text and name_key(title) in ROLES["text"]):
            raise SixvotesError(
                f"{table.name}: {title!r} cannot hold both the posts and their context. Check --context_column, "
                "or name the posts with --text_column."
            )
    return context


def find_roles(table: Table, options: ReadOptions, has_text: bool = True) -> Roles:
    """Find the columns that describe the posts.

    Pass `has_text=False` for a table that holds only labels, predictions or context. Its text and its context are then
    not looked for, and it need not have the columns that flags name.
    """
    titles = {role: _column_for(role, table, options, has_text) for role in ROLES if role != "text"}
    text = _text_column(table, options) if has_text else None
    rows_are = ROWS_ARE.get(options.annotator_column or "", "")
    if titles["annotator"]:
        ids = named(table, ROLES["id"])
        if not options.id_column and len(ids) > 1 and name_key(ids[0]) == "id":
            titles["id"] = ids[1]  # with a row for each vote, `id` numbers the votes and `post_id` the posts
        rows_are = "" if _lists_several_annotators(table, titles["annotator"], titles["id"]) else "votes"
    context = _context_columns(table, options, text) if has_text else {}
    return Roles(**titles, text=text, context=context, rows_are=rows_are)


def _lists_several_annotators(table: Table, title: str, id_title: str | None) -> bool:
    """Tell whether the column of annotators lists a post's several annotators in one cell, and not one in each row.

    One name may look like a list, as `auth0|7` does. So marks do not count if any id has several rows, and a comma
    counts only without a space after it, unlike that in `Ruiz, Ana`.
    """
    names = table.columns[title]
    if any(isinstance(name, list) for name in names):
        return True
    if id_title and len(set(map(repr, table.columns[id_title]))) < len(table):
        return False
    return any(re.search(r"[|;]|,\S|^\[", str(name)) for name in names)
