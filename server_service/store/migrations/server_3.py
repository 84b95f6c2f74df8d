"""The server keeps each node's regions, as it last reported them, and its directions."""

import sqlalchemy as sa
from alembic import op

revision = "server_3"
down_revision = "server_2"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("regions", sa.JSON))
    op.create_table(
        "directions",
        sa.Column("node", sa.Integer, sa.ForeignKey("nodes.id"), primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
