"""Datasets, models, results and outcomes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_datasets()
    _create_models()
    _create_results()
    _create_outcomes()
    if op.get_context().dialect.name == "postgresql":
        # Trying to compress packed numbers costs far more than it saves.
        op.execute("ALTER TABLE dataset_blocks ALTER COLUMN numbers SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE model_chunks ALTER COLUMN data SET STORAGE EXTERNAL")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _refers(table: str, column: str, target: str, **options: Any) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [target], name=f"fk_{table}_{column}", **options)


def _create_datasets() -> None:
    op.create_table(
        "datasets",
        *_required(sa.Text, "id"),
        sa.Column("name", sa.Text),
        *_required(sa.Integer, "revision", "erasures", "case_count", "next_row"),
        *_required(MOMENT, "created_at", "changed_at"),
        sa.Column("layout", sa.JSON),
        sa.Column("summary", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_datasets"),
    )
    op.create_table(
        "dataset_blocks",
        *_required(sa.Text, "dataset"),
        *_required(sa.Integer, "first_row"),
        *_required(sa.LargeBinary, "keys", "identities", "texts", "numbers"),
        sa.PrimaryKeyConstraint("dataset", "first_row", name="pk_dataset_blocks"),
        _refers("dataset_blocks", "dataset", "datasets.id"),
    )
    op.create_table(
        "dataset_definitions",
        *_required(sa.Text, "dataset"),
        *_required(sa.Integer, "revision"),
        *_required(sa.JSON, "definitions"),
        sa.PrimaryKeyConstraint("dataset", "revision", name="pk_dataset_definitions"),
        _refers("dataset_definitions", "dataset", "datasets.id", ondelete="CASCADE"),
    )


def _create_models() -> None:
    op.create_table(
        "models",
        *_required(sa.Text, "name"),
        sa.Column("active_version", sa.Integer),
        *_required(sa.Integer, "newest_version"),
        *_required(MOMENT, "created_at"),
        sa.PrimaryKeyConstraint("name", name="pk_models"),
    )
    op.create_table(
        "model_versions",
        *_required(sa.Text, "id", "state"),
        sa.Column("model", sa.Text),
        sa.Column("number", sa.Integer),
        sa.Column("dataset", sa.Text),
        *_required(sa.Integer, "revision"),
        *_required(sa.Text, "job"),
        sa.Column("replaced_by", sa.Integer),
        *_required(MOMENT, "created_at"),
        *_required(sa.JSON, "learning_order"),
        sa.Column("learned", sa.JSON),
        sa.Column("report", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_model_versions"),
        sa.UniqueConstraint("model", "number", name="uq_model_versions_model_number"),
        _refers("model_versions", "model", "models.name"),
        _refers("model_versions", "dataset", "datasets.id"),
    )
    op.create_index("ix_model_versions_state", "model_versions", ["state"])
    op.create_index("ix_model_versions_dataset", "model_versions", ["dataset"])
    op.create_table(
        "model_chunks",
        *_required(sa.Text, "version"),
        *_required(sa.Integer, "number"),
        *_required(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("version", "number", name="pk_model_chunks"),
        _refers("model_chunks", "version", "model_versions.id"),
    )


def _create_results() -> None:
    op.create_table(
        "results",
        *_required(sa.Text, "job", "dataset"),
        *_required(sa.Integer, "revision"),
        sa.Column("version", sa.Text),
        *_required(sa.JSON, "result"),
        sa.PrimaryKeyConstraint("job", name="pk_results"),
        _refers("results", "dataset", "datasets.id", ondelete="CASCADE"),
    )
    op.create_index("ix_results_dataset", "results", ["dataset"])


def _create_outcomes() -> None:
    op.create_table(
        "outcomes",
        *_required(sa.Text, "classification", "model"),
        *_required(sa.Integer, "version"),
        *_required(sa.Text, "winner"),
        *_required(sa.Boolean, "abstained"),
        *_required(sa.Text, "label", "status", "recorded_by"),
        *_required(MOMENT, "recorded_at"),
        sa.Column("dataset", sa.Text),
        sa.Column("case_id", sa.Text),
        sa.Column("patient", sa.Text),
        *_required(sa.JSON, "input"),
        sa.PrimaryKeyConstraint("classification", name="pk_outcomes"),
    )
    op.create_index("ix_outcomes_patient", "outcomes", ["patient"])
    op.create_index("ix_outcomes_model_classification", "outcomes", ["model", "classification"])
