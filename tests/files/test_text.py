import gzip
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bursar._errors import BursarError
from bursar._files.text import MIB, decode, read_text

TEXT = "type;price\nm5.large;0,096 €\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_every_encoding_and_line_ending_reads_the_same(encoding, ending):
    assert decode(TEXT.replace("\n", ending).encode(encoding), "f", limit=MIB) == TEXT


def test_character_that_is_cut_off_spoils_its_number():
    assert decode("m5,0.096".encode("utf-16")[:-1], "f", limit=MIB) == "m5,0.09\ufffd"


def test_gzip_is_unpacked():
    assert decode(gzip.compress(TEXT.encode()), "f", limit=MIB) == TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"x" * (MIB + 1), "larger than the limit of 1 MiB", id="large"),
        pytest.param(gzip.compress(b"x" * 2 * MIB), "unpacked, is larger than the limit", id="large-unpacked"),
        pytest.param(gzip.compress(b"x" * 99)[:-9], "damaged gzip", id="cut-gzip"),
        pytest.param(gzip.compress(gzip.compress(TEXT.encode())), "not a text file", id="unpacked-only-once"),
        pytest.param(b"PK\x03\x04...", "save the sheet as CSV", id="xlsx"),
        pytest.param(TEXT.encode() * 9 + b"a\0,1", "not a text file", id="nul-in-a-cell"),
        pytest.param(b"\x7fELF\0\0\0\0\x01", "not a text file", id="binary"),
    ],
)
def test_what_is_not_text_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(BursarError, match=cause):
        read_text(tmp_path / "f", limit=MIB)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(BursarError, match=r"cannot read .*nope: No such file"):
        read_text(tmp_path / "nope", limit=MIB)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"\xef\xbb\xbf"]), st.binary())
def test_any_bytes_give_clean_text_or_a_message(mark, data):
    try:
        text = decode(mark + data, "f", limit=MIB)
    except BursarError:
        return
    assert not {"\r", "\0"} & set(text)


def test_gzip_that_unpacks_past_the_limit_is_refused_without_being_held():
    packed = gzip.compress(bytes(65 * MIB), 1)
    tracemalloc.start()
    try:
        with pytest.raises(BursarError, match="unpacked, is larger"):
            decode(packed, "f", limit=64 * MIB)
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "text", ["a;1€\n", "é,1\n", "m5,£1\n", "Größe;Preis\nm5;0,1\n", "a,1\n" * 70_000 + "b,1\xa0€\n"], ids=len
)
def test_short_or_nearly_ascii_windows_1252_is_not_taken_for_another_encoding(text):
    assert decode(text.encode("cp1252"), "f", limit=MIB) == text
