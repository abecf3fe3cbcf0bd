"""Recording a benchmark's tables on the page of measurements."""

import re

import pytest
from click.testing import CliRunner

from benchmarks import record
from benchmarks.markdown import table

OLD, NEW = table(["a"], [[1]]), table(["a", "b"], [[r"\1", "2 ÷ 3"]])


def page_with(spot):
    return f"Before.\n\n<!-- spot -->\n{spot}<!-- /spot -->\n\nBetween.\n\n<!-- cost -->\n{OLD}<!-- /cost -->\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "PAGE", tmp_path / "page.md")
    record.PAGE.write_text(page_with(OLD))
    return record.PAGE


@pytest.mark.parametrize("saved", [False, True], ids=["piped", "saved"])
def test_only_the_named_block_is_replaced_and_only_by_the_table(page, tmp_path, saved):
    output = f".venv/bin/python -m benchmarks.spot\n{NEW}\n"
    (tmp_path / "output").write_text(output)
    arguments, stdin = (["spot", str(tmp_path / "output")], "") if saved else (["spot"], output)
    assert CliRunner().invoke(record.main, arguments, stdin).exit_code == 0
    assert page.read_text() == page_with(NEW)


@pytest.mark.parametrize(
    ("name", "output", "cause"),
    [
        ("sopt", NEW, "no block sopt. It has: spot, cost"),
        ("spot", "make: *** Error 1\n", "the output has 0"),
        ("spot", f"{NEW}\n{NEW}", "the output has 2"),
    ],
    ids=["unknown name", "failed run", "details mixed in"],
)
def test_the_page_is_kept_if_the_output_does_not_fit(page, name, output, cause):
    result = CliRunner().invoke(record.main, [name], output)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert page.read_text() == page_with(OLD)


def test_every_table_of_figures_on_the_page_is_in_a_block():
    outside = re.sub(r"(?s)<!-- (\w+) -->.*?<!-- /\1 -->", "", record.PAGE.read_text())
    assert re.findall(r"(?m)^(\|.*)\n\| ?---", outside) == ["| trace | made from | prices |"]
