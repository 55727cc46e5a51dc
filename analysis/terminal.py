"""Reports as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabulate import tabulate

from ..data_prep.ledger import ledger_lines
from ..files import for_terminal
from .annotators import annotator_table

_HARD = ("icm_hard", "icm_hard_norm", "accuracy", "f1_macro", "f1_yes", "f1_macro_official", "f1_yes_official")
_SOFT = ("f1_macro_given_yes", "icm_soft", "icm_soft_norm", "cross_entropy")


def printable(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    # A post's escape sequences and line breaks must not act on the terminal.
    return "-" if value is None else "".join(char if char.isprintable() else " " for char in str(value))


def table(rows: Iterable[Sequence[Any]], headers: Sequence[str]) -> str:
    cells = [[printable(value) for value in row] for row in rows]
    return str(tabulate(cells, [printable(header) for header in headers], disable_numparse=True))


def _listed(counts: Mapping[str, Any]) -> str:
    return printable(", ".join(f"{name}: {count:g}" for name, count in counts.items()) or "not given")


def inspection_text(report: Mapping[str, Any]) -> str:
    lines = []
    for file in report["files"]:
        facts = (
            f"{key.replace('_', ' ')} {file[key]!r}"
            for key in file
            if key not in ("file", "format", "columns", "unused", "ledger", "shares", "annotator_columns")
        )
        lines += [printable(file["file"]), f"  {file['format']}, {', '.join(facts)}"]
        lines.append("  " + printable("; ".join(f"{role} from {title}" for role, title in file["columns"].items())))
    lines += [
        "",
        *map(printable, ledger_lines(report["ledger"])),
        f"\n{report['items']:,} items, {report['unlabelled']:,} unlabelled, {report['empty_texts']:,} without text",
        f"Languages   {_listed(report['languages'])}",
        f"Splits      {_listed(report['splits'])}",
        f"Characters  {_listed(report['characters'])}",
        f"Words       {_listed(report['words'])}",
    ]
    for key, title in (("duplicates", "Texts that occur more than once"), ("in_several_splits", "Texts in two splits")):
        examples = "; ".join(" = ".join(ids) for ids in report[key]["examples"][:3])
        lines.append(f"{title}: {report[key]['texts']:,}" + (f", such as ids {examples}" if examples else ""))
    for name, task in report["tasks"].items():
        rows = ([label, task["hard"][label], task["soft"][label], task["votes"][label]] for label in task["hard"])
        lines += [
            f"\n{name}: {task['items']:,} items, {task['without_hard']:,} without a hard gold",
            table(rows, ["label", "hard gold", "mean share", "votes"]),
            f"Items by annotators   {_listed(task['annotators'])}",
        ]
        if "yes_votes" in task:
            lines.append(f"Items by YES votes    {_listed(task['yes_votes'])}")
        if task["unknown_votes"]:
            lines.append(f"UNKNOWN votes         {task['unknown_votes']:,}")
        lines.append(f"Difficulty            {_listed(task['difficulty'])}")
        lines.append(f"Krippendorff's alpha  {printable(task['krippendorff_alpha'])}")
        if name in report["annotators"]:
            headers, people = annotator_table(report["annotators"][name])
            lines += ["", table(people, headers)]
    if report["notices"]:
        lines += ["", *report["notices"]]
    return for_terminal("\n".join(lines))


def _bounds(interval: Sequence[float] | None) -> str | None:
    return f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else None


def _metric_tables(baselines: Mapping[str, Any], runs: Mapping[str, Any]) -> list[str]:
    """Tabulate the hard metrics and the soft ones, with a row for each baseline, run, interval and slice."""
    rows = dict(baselines)
    for name, run in runs.items():
        rows[name] = run
        if run["intervals"]:
            rows[f"{name}, 95% interval"] = {metric: _bounds(bounds) for metric, bounds in run["intervals"].items()}
        for part, scores in (*run["per_language"].items(), *run["per_difficulty"].items()):
            rows[f"{name}, {part} ({scores['items']:,})"] = scores
    tables = []
    for group in (_HARD, _SOFT):
        if metrics := [metric for metric in group if any(metric in run for run in runs.values())]:
            tables.append(table(([name, *map(row.get, metrics)] for name, row in rows.items()), ["", *metrics]))
    return tables


def score_text(report: Mapping[str, Any]) -> str:
    runs = {"run": report} | ({"second": report["second"]} if "second" in report else {})
    splits = f" of the {' and '.join(report['splits'])} split" if report["splits"] else ""
    heading = f"{report['task']}: {report['items']:,} items{splits}, {report['hard_items']:,} with a hard gold"
    for name, run in runs.items():
        heading += f"\n{name}: {printable(run['run'])}, from {printable(', '.join(run['columns']))}"
    parts = [heading, *_metric_tables(report["baselines"], runs)]
    for name, run in runs.items():
        if "per_class" in run:
            classes = ([label, *scores.values()] for label, scores in run["per_class"].items())
            parts.append(table(classes, [f"{name}, per class", "precision", "recall", "f1", "support"]))
        if "review" in run:
            points = (
                [f"{point['sent']:.0%}", point["accuracy_of_rest"], point["split_among_sent"]]
                for point in run["review"]
            )
            parts.append(table(points, [f"{name}, sent to a person", "accuracy of the rest", "split among those sent"]))
    if tests := report.get("comparison"):
        compared = (
            [metric, test["difference"], _bounds(test["interval"]), test["p_value"]] for metric, test in tests.items()
        )
        parts.append(table(compared, ["run minus second", "difference", "95% interval", "p, paired bootstrap"]))
    notes = [f"{metric} is undefined: {why}." for metric, why in report.get("undefined", {}).items()]
    if "f1_macro_official" in report:
        notes.append(
            "f1_macro and f1_yes are over the items with a hard gold. The `_official` ones count answers on all "
            "other items as errors, as PyEvALL does."
        )
    return for_terminal("\n\n".join([*parts, *notes]))


def prediction_text(text: str, row: Mapping[str, Any]) -> str:
    lines = [printable(text) + "".join(f" [{mark}]" for mark, value in row.items() if value is True)]
    for task, answer in row.items():
        if isinstance(answer, dict):
            labels = answer["label"] if isinstance(answer["label"], list) else [answer["label"]]
            line = f"  {task}: " + ", ".join(f"{label} {answer['scores'][label]:.2f}" for label in labels)
            if "disagreement" in answer:
                line += f"  (chance of a split panel {answer['disagreement']:.2f})"
            if "action" in answer:
                line += f"  -> {answer['action']}"
            lines.append(printable(line))
            if panel := answer.get("panel"):
                lines.append("    panel: " + ", ".join(f"{key} {chance:.2f}" for key, chance in panel.items()))
    return "\n".join(lines)


def tuning_text(report: Mapping[str, Any], task: str) -> str:
    classes = zip(report["tasks"][task]["per_class"].items(), report["thresholds"][task], strict=True)
    rows = ([label, threshold, *scores.values()] for (label, scores), threshold in classes)
    parts = [table(rows, [task, "threshold", "precision", "recall", "f1", "support"])]
    if bands := report["bands"].get(task):
        headers = ["action", "from a score of", "share of the posts", "of those, flagged by people"]
        reachable = {action: figures for action, figures in bands.items() if figures["from_score"] <= 1}
        parts.append(table(([action, *figures.values()] for action, figures in reachable.items()), headers))
        if "remove" not in reachable:
            parts.append("No post is removed, since that needs a --target_precision which these posts support.")
    return "\n\n".join([*parts, report.get("note", "")]).rstrip()
