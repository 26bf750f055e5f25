"""The models switched on for CDS Hooks, and the client tokens that have been used."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "cds_services",
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("title", sa.Text),
        sa.Column("accept_preliminary", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("model", name="pk_cds_services"),
        sa.ForeignKeyConstraint(
            ["model"], ["models.name"], name="fk_cds_services_model", ondelete="CASCADE"
        ),
    )
    op.create_table(
        "cds_spent_tokens",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("keep_until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_cds_spent_tokens"),
    )
    op.create_index("ix_cds_spent_tokens_keep_until", "cds_spent_tokens", ["keep_until"])
