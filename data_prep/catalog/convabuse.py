"""ConvAbuse as its authors publish it, with 17 one-hot columns per annotator, as a list of votes per task."""

import logging
from dataclasses import replace
from typing import Any

from ..reading.table import Table, cell_text

logger = logging.getLogger(__name__)

EARLIER_TURNS = ("agent", "prev_user", "prev_agent")  # the nearest first
_LEVELS = {"1": "NO", "0": "NO", "-1": "YES", "-2": "YES", "-3": "YES"}  # 0 is "ambiguous"
_KINDS = {
    "sexist": "SEXIST",
    "sex_harassment": "SEXUAL-HARASSMENT",
    "intellectual": "INTELLECTUAL",
    "homophobic": "HOMOPHOBIC",
    **dict.fromkeys(("ableist", "racist", "transphobic"), "OTHER"),
}


def _columns_of(table: Table, annotator: str) -> dict[str, list[Any]]:
    columns = {title.partition("_")[2]: cells for title, cells in table.columns.items() if title.startswith(annotator)}
    # The files call the last two annotators' column Annotator6_transphobic too. Equal copies were read as one.
    titles = list(table.columns)
    following = titles[titles.index(f"{annotator}_sex_harassment") + 1]
    columns["transphobic"] = table.columns[following if "transphobic" in following else "Annotator6_transphobic"]
    return columns


def reshape(table: Table) -> Table:
    """Turn the authors' one-hot columns into lists of votes. Any other table stays as it is."""
    if not {"example_id", "user", *EARLIER_TURNS, "Annotator8_is_abuse.-3"} <= set(table.columns):
        return table
    votes: dict[str, list[list[Any]]] = {
        name: [[] for _ in range(len(table))] for name in ("annotators", "abuse", "directness", "kind")
    }
    judged_twice = 0
    for annotator in (f"Annotator{number}" for number in range(1, 9)):
        columns = _columns_of(table, annotator)
        for row in range(len(table)):
            ticked = {name for name, cells in columns.items() if cell_text(cells[row]) == "1"}
            judged_twice += "," in cell_text(columns["explicit"][row])  # each cell then lists answers, as in "0, 1"
            if abuse := next((vote for level, vote in _LEVELS.items() if f"is_abuse.{level}" in ticked), None):
                directness = "EXPLICIT" if "explicit" in ticked else "IMPLICIT"
                kinds = sorted({kind for name, kind in _KINDS.items() if name in ticked}) or ["OTHER"]
                answers = (annotator, abuse, directness, kinds) if abuse == "YES" else (annotator, abuse, "-", ["-"])
                for lists, answer in zip(votes.values(), answers, strict=True):
                    lists[row].append(answer)
    if judged_twice:
        logger.info("%s: left out %d cases of one annotator judging a message twice.", table.name, judged_twice)
    turns = {name: ["" if cell == "_" else cell for cell in table.columns[name]] for name in EARLIER_TURNS}
    posts = {"id": table.columns["example_id"], "lang": ["en"] * len(table), "text": table.columns["user"]}
    return replace(table, columns={**posts, **turns, **votes}, doubled=[], withdrawn_in_cells=judged_twice)
