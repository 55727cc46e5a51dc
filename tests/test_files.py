import pytest

from sixvotes.files import from_spreadsheet_text, spreadsheet_text


@pytest.mark.parametrize("cell", ["", "'", "-5", "'-5", "=1+1", "'=1+1", "@ana no", "'@ana no', he wrote", "'tis"])
def test_a_cell_comes_back_from_a_spreadsheet_as_it_was(cell):
    assert from_spreadsheet_text(spreadsheet_text(cell)) == cell
