"""The server keeps each node's regions, as it last reported them."""

import sqlalchemy as sa
from alembic import op

revision = "server_3"
down_revision = "server_2"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("regions", sa.JSON))
