"""Flatten the records of Label Studio's JSON export. It calls one post with its annotations a *task*.

This runs on each record as it is read, since a whole export as objects takes ten times the memory of its text.
`tool_exports.label_studio` then declares what the columns hold.
"""

import sys
from itertools import chain
from typing import Any

from .table import Ballots

CANCELLED = "(cancelled)"  # the column that counts a task's cancelled annotations, and marks a table as flattened


def _is_annotation(entry: Any) -> bool:
    results = entry.get("result") if isinstance(entry, dict) else None
    return isinstance(results, list) and all(isinstance(result, dict) for result in results)


def _fields(annotation: dict[str, Any]) -> dict[str, Any]:
    """Return who made an annotation, and their answers, by title. Marked spans of a text are no votes on it."""
    person = annotation.get("completed_by")
    fields = {"annotations.completed_by": person.get("id") if isinstance(person, dict) else person}
    for result in annotation["result"]:
        value = result.get("value")
        if isinstance(value, dict) and "start" not in value:
            for kind, answer in value.items():
                answer = answer[0] if isinstance(answer, list) and len(answer) == 1 else answer
                title = f"annotations.result.{result.get('from_name')}.{kind}"
                fields[title] = sys.intern(answer) if isinstance(answer, str) else answer  # a few labels recur
    return fields


def flat_task(record: dict[str, Any]) -> dict[str, Any]:
    """Replace a task's annotations by fields of `Ballots`. Any other record stays as it is.

    The fields are `annotations.completed_by`, and `annotations.result.QUESTION.KIND` for each question. Each has an
    entry for every annotation that was not cancelled, in the same order, with None where it lacks an answer.
    """
    title = "annotations" if "annotations" in record else "completions"  # as older versions call them
    annotations = record.get(title)
    if "data" not in record or not isinstance(annotations, list) or set(map(_is_annotation, annotations)) != {True}:
        return record
    cast = [_fields(entry) for entry in annotations if not (entry.get("was_cancelled") or entry.get("skipped"))]
    flat = record | {CANCELLED: len(annotations) - len(cast)}
    del flat[title]
    for field in dict.fromkeys(chain(*cast)):
        flat[field] = Ballots([fields.get(field) for fields in cast])
    return flat
