import pytest

from tests.deploy.stack import docker


@pytest.fixture(scope="session")
def images():
    # What `docker compose build` runs. Compose can't read the version of conda-forge's buildx.
    docker("buildx", "bake", "--file=docker-compose.yml", "--load", "server", "fog")
