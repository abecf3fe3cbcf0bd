import pytest

from bursar._files.cells import as_text


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("web-1;a=b", "web-1;a=b"),
        ("=1+1", "'=1+1"),
        ("  @SUM(1)", "'  @SUM(1)"),
        ("a;=1+1", "a;'=1+1"),
        ('-a; "+1', "'-a;' \"+1"),
        ("a\t=1\n=2", "a\ufffd=1\ufffd=2"),
    ],
)
def test_no_part_of_a_cell_starts_a_formula(cell, written):
    assert as_text(cell) == written
