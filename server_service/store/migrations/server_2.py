"""Groups get fates, rosters, covers, and vectors in several feature spaces; classes get totals."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

from fogsieve.v1 import link_pb2 as pb

revision = "server_2"
down_revision = "server_1"

NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "store": {"move": sa.JSON},
    "nodes": {
        **dict.fromkeys(("census", "holdings", "fetching"), sa.JSON),
        "receipt": sa.LargeBinary,
        "run": sa.BigInteger,
        "clone_seen": sa.Double,
        "clone_disk": sa.BigInteger,
    },
    "classes": {"revived": sa.Double, "revived_by": sa.Text},
    "groups": {"roster": sa.LargeBinary},
}
NEW_COLUMNS_FROM_ZERO: dict[str, dict[str, Any]] = {
    "nodes": {"roll_call": sa.Boolean, "outdated": sa.Boolean},
    "classes": {"images": sa.BigInteger, "vectors": sa.BigInteger, "losses": sa.BigInteger},
    "groups": {"fate": sa.Integer, "size": sa.Integer},
}


def upgrade() -> None:
    for table, columns in NEW_COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, numbers in NEW_COLUMNS_FROM_ZERO.items():
        for name, number in numbers.items():
            op.add_column(table, sa.Column(name, number, nullable=False, server_default="0"))
    for name in ("added", "removed"):
        op.add_column("heads", sa.Column(name, sa.JSON, nullable=False, server_default="[]"))
    op.drop_index("ix_groups_class_id", "groups")
    op.create_index("ix_groups_class_id_change", "groups", ["class_id", "change"])
    op.create_table(
        "deletions",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
    )
    op.create_table(
        "covers",
        sa.Column("earlier", sa.BigInteger, primary_key=True),
        sa.Column("picture", sa.BigInteger, primary_key=True),
        sa.Column("later", sa.BigInteger, sa.ForeignKey("groups.id"), primary_key=True, index=True),
    )
    _add_spaces()
    op.execute("CREATE TABLE old_disks AS SELECT * FROM disks")
    op.drop_table("disks")
    op.create_table(
        "disks",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("node", sa.Integer, sa.ForeignKey("nodes.id"), primary_key=True),
        sa.Column("readings", sa.JSON, nullable=False),
    )
    op.execute("INSERT INTO disks SELECT id, node, readings FROM old_disks")
    op.drop_table("old_disks")

    op.execute("UPDATE groups SET size = images, fate = CASE WHEN images > 0 THEN 0 ELSE 2 END")
    for total in ("images", "vectors"):
        of_its_groups = f"SELECT sum({total}) FROM groups WHERE class_id = classes.id"
        op.execute(f"UPDATE classes SET {total} = coalesce(({of_its_groups}), 0)")
    connection = op.get_bind()
    query = sa.text("SELECT id, change FROM nodes WHERE parcel IS NOT NULL")
    for node, change in connection.execute(query).all():
        # No node knows this parcel, so each compares ledgers when it next connects.
        receipt = pb.Receipt(id=secrets.token_bytes(8), change=change).SerializeToString()
        update = sa.text("UPDATE nodes SET receipt = :receipt WHERE id = :id")
        connection.execute(update, {"receipt": receipt, "id": node})
    for table, old in (("nodes", ("parcel", "change", "refusal")), ("groups", ("vectors", "data"))):
        for column in old:
            op.execute(f"ALTER TABLE {table} DROP COLUMN {column}")


def _add_spaces() -> None:
    op.create_table(
        "summaries",
        sa.Column("group_id", sa.BigInteger, sa.ForeignKey("groups.id"), primary_key=True),
        sa.Column("space", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("missing", sa.Integer, nullable=False),
        sa.Column("vectors", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary),
    )
    op.create_table(
        "other_spaces",
        sa.Column("fingerprint", sa.Text, primary_key=True),
        sa.Column("backbone", sa.Text, nullable=False),
        sa.Column("removed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "exports",
        sa.Column("fingerprint", sa.Text, primary_key=True),
        sa.Column("backbone", sa.Text, nullable=False),
        sa.Column("header", sa.LargeBinary, nullable=False),
    )
    its_export = sa.ForeignKey("exports.fingerprint", ondelete="CASCADE")
    op.create_table(
        "export_blocks",
        sa.Column("fingerprint", sa.Text, its_export, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    connection = op.get_bind()
    if space := connection.scalar(sa.text("SELECT space FROM store").columns(space=sa.JSON)):
        copy = "INSERT INTO summaries SELECT id, :space, revision, 0, vectors, data FROM groups"
        connection.execute(sa.text(f"{copy} WHERE images > 0"), {"space": space["fingerprint"]})
