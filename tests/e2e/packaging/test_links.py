"""The links of the README and the manual lead somewhere, and the index lists every page."""

# Sanitizers: none

import re

import pytest
from harness import ROOT

DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


def prose(page):
    """The page without its code blocks, in which a comment looks like a heading."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """The file and the anchor of each relative link."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"
        # Only the manual is installed, so its links must stay inside it.
        assert page not in PAGES or target.is_relative_to(DOCS), target


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert len(PAGES) > 1
    assert {target for target, _ in links(index)} == set(PAGES) - {index}
