import numpy as np
import pytest

from sixvotes import SixvotesError
from sixvotes.analysis.attrition import DrawnRow, skipped_shares


def sheet(skipped_by_stratum):
    """200 rows, half of them flagged, of which these shares are left empty."""
    random = np.random.default_rng(0)
    strata = [0, 1, 0, 2] * 50
    return [
        DrawnRow(stratum, row / 200, (row + 1) / 200, random.random() >= skipped_by_stratum[stratum])
        for row, stratum in enumerate(strata)
    ]


def test_rows_that_are_skipped_at_random_change_nothing():
    assert not skipped_shares(sheet([0.3, 0.3, 0.3]), "queue.csv").any()


@pytest.mark.parametrize("skipped", [(0.1, 0.4, 0.8), (0.25, 0.7, 0.1)], ids=["harmless", "doubtful"])
def test_many_skipped_rows_of_one_kind_are_refused(skipped):
    with pytest.raises(SixvotesError, match="not a random part"):
        skipped_shares(sheet(skipped), "queue.csv")
