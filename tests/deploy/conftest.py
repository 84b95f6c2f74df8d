import pytest

from tests.deploy.stack import docker


@pytest.fixture(scope="session")
def images():
    # What `docker compose build` runs. Compose can't read the version of conda-forge's buildx.
    options = "--file=docker-compose.yml", "--load", "--set=fog.args.BACKBONE=default"
    docker("buildx", "bake", *options, "server", "fog")
