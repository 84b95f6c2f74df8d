"""What can be checked without containers."""

import subprocess
import sys
import tomllib
from collections import Counter

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.deploy.panels import DASHBOARDS
from tests.deploy.stack import ROOT


def test_the_committed_dashboards_are_the_generated_ones(tmp_path):
    subprocess.run([sys.executable, ROOT / "deploy/grafana/generate.py", tmp_path], check=True)
    generated, committed = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (tmp_path, DASHBOARDS)
    )
    assert committed == generated, "run python deploy/grafana/generate.py"


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in project["dependencies"], *project["optional-dependencies"].values():
        for requirement in map(Requirement, group):
            pin = pins.get(canonicalize_name(requirement.name))
            assert pin and pin in requirement.specifier, f"run .ci/pin for {requirement}"


def test_only_pyav_is_pinned_differently_for_different_pythons():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = Counter(line.split("==")[0] for line in lines if not line.startswith("#"))
    assert [name for name, count in pins.items() if count > 1] == ["av"]


def test_the_oldest_and_the_newest_python_that_we_claim_are_tested():
    claim = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    claimed = list(SpecifierSet(claim).filter(f"3.{minor}" for minor in range(100)))
    assert f"PYTHONS ?= {claimed[0]} {claimed[-1]}\n" in (ROOT / "Makefile").read_text()
