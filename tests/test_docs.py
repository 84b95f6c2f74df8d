import dataclasses
import re
from pathlib import Path

import pytest

from fog_service.settings import NodeSettings
from server_service.settings import ServerSettings

ROOT = Path(__file__).parent.parent


def test_the_settings_page_lists_every_setting_and_no_other():
    tables = re.findall(r"^\| (`--.*?) \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    listed = {name.replace("-", "_") for name in re.findall(r"--([\w-]+)", " ".join(tables))}
    fields = dataclasses.fields(NodeSettings) + dataclasses.fields(ServerSettings)
    assert listed == {field.name for field in fields}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
