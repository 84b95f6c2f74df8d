"""The first format. A new database is made straight from the schema and stamped as current."""

revision = "inbox_1"
down_revision = None


def upgrade() -> None:
    """Nothing comes before it."""
