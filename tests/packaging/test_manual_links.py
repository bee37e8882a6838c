"""Each link in the manual leads to a file and a heading that exist, as does each source path."""

import re

import pytest

from tests.support.installing import SOURCE

PAGES = ["README.md", "tests/README.md", *(f"docs/{p.name}" for p in SOURCE.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
SOURCE_PATH = re.compile(
    r"`((?:base|bench|client|config|daemon|disk|examples|packaging|scripts|shm|tests)/[\w./-]+)[` ]"
)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a hyphen for each space."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_and_paths_resolve(name):
    page = SOURCE / name
    broken = [link for link in links(page) if not resolves(link, page)]
    broken += [path for path in SOURCE_PATH.findall(prose(page)) if not (SOURCE / path).exists()]
    assert not broken


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(SOURCE / "README.md")}
    assert set(PAGES) - listed == {"README.md"}
