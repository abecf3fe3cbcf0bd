"""What the manual points to is there."""

import re

import pytest

from tests.manual.pages import PAGES, prose
from tests.support import ROOT


def _anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_and_named_files_exist(page):
    text = prose(page.read_text())
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in _anchors(target), link
    for path in re.findall(r"`((?:manifests|crds|examples|benchmarks|tests)/[\w./-]*)`", text):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", PAGES["README.md"].read_text())
    assert set(PAGES) - set(listed) == {"README.md"}
