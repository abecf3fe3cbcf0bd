import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bursar._files.numbers import NumberStyle


@pytest.mark.parametrize(
    ("text", "number"),
    {
        "0.096": 0.096, "0,096": 0.096, ",5": 0.5, "1.234": 1.234, "1,5": 1.5, "1,234.5": 1234.5, "1.234,5": 1234.5,
        "1\u202f234,5": 1234.5, "1'234.5": 1234.5, "1,234,567": 1234567, "12,34,567": 1234567, "9,6E-02": 0.096,
        "\u22121": -1, " 7 ": 7,
    }.items(),
)  # fmt: skip
def test_number_reads_as_it_was_meant(text, number):
    assert NumberStyle().parse(text) == number


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", "1_000", "0x10", "1.2.3", "1,234,5", "1 2", "9" * 99])
def test_what_is_not_a_finite_number_is_refused(text):
    with pytest.raises(ValueError, match=r"not a number|too l"):
        NumberStyle().parse(text)


@pytest.mark.parametrize(
    ("text", "others", "separator", "number"),
    [
        pytest.param("1,234", ["0,5"], ",", 1.234, id="file-has-decimal-commas"),
        pytest.param("1,234", [], ";", 1.234, id="semicolons"),
        pytest.param("1,234", ["2,000,000"], ",", 1234, id="file-groups-with-commas"),
        pytest.param("1.234", ["2.000,5"], ";", 1234, id="file-groups-with-points"),
        pytest.param("1,234", [], ",", None, id="no-hint"),
        pytest.param("1,234", ["0.5"], ";", None, id="comma-among-points"),
        pytest.param("1.234", ["0,5"], ";", None, id="point-among-commas"),
    ],
)
def test_fraction_or_thousands_is_settled_by_the_file_or_refused(text, others, separator, number):
    style = NumberStyle.of([text, *others], separator)
    if number is None:
        with pytest.raises(ValueError, match="could be a fraction or thousands"):
            style.parse(text)
    else:
        assert style.parse(text) == number


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0123456789.,' -+eE\u2212²"))
def test_any_text_gives_a_finite_number_or_a_message_that_quotes_it(text):
    try:
        outcome = math.isfinite(NumberStyle().parse(text))
    except ValueError as error:
        outcome = str(error)[0] in "'\""
    assert outcome
