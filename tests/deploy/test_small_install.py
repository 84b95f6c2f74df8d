import tomllib

from tests.deploy.stack import ROOT


def test_the_small_install_is_the_full_one_with_fewer_libraries():
    full, small = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())
        for folder in ("", "deploy/node")
    )
    packages = small["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].values()
    assert set(full["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) <= set(packages)
    full, small = full["project"], small["project"]
    libraries = {*small["dependencies"], *small["optional-dependencies"]["tiff"]}
    assert libraries < set(full["dependencies"])
    assert small["version"] == full["version"] + "+node"
    assert (small["scripts"], small["requires-python"]) == (
        full["scripts"],
        full["requires-python"],
    )
