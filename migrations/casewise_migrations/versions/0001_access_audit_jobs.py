"""Keys, the audit trail and jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

MOMENT = sa.DateTime(timezone=True)
FIXED_AUDIT_COLUMNS = "id, created_at, action, caller, request_id, model, version, detail"


def upgrade() -> None:
    _create_keys()
    _create_audit()
    _protect_audit()
    _create_jobs()
    op.create_table(
        "readiness",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("checked_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_readiness"),
    )
    op.execute("INSERT INTO readiness (id) VALUES ('probe')")


def _create_keys() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("scopes", sa.JSON, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("expires_at", MOMENT),
        sa.Column("revoked_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
    )


def _create_audit() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("model", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("input", sa.Text),
        sa.Column("patient", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_model_id", "audit", ["model", "id"])
    for name, columns, condition in (
        ("ix_audit_patient", ["patient"], sa.text("patient IS NOT NULL")),
        ("ix_audit_action_id", ["action", "id"], sa.text("action <> 'classify'")),
    ):
        op.create_index(name, "audit", columns, sqlite_where=condition, postgresql_where=condition)


def _protect_audit() -> None:
    """Refuse every update but an erasure, and the deletion of a row under a day old."""
    if op.get_bind().dialect.name == "sqlite":
        refuse = "BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END"
        yesterday = "datetime('now', '-23 hours')"
    else:
        op.execute(
            "CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION 'the audit trail is append-only'; END $$"
        )
        refuse = "EXECUTE FUNCTION refuse_audit_change()"
        yesterday = "now() - interval '23 hours'"
    for name, event, condition in (
        ("audit_is_fixed", f"UPDATE OF {FIXED_AUDIT_COLUMNS}", "TRUE"),
        ("audit_only_erases", "UPDATE", "NEW.input IS NOT NULL OR NEW.patient IS NOT NULL"),
        ("audit_is_retained", "DELETE", f"OLD.created_at > {yesterday}"),
    ):
        op.execute(
            f"CREATE TRIGGER {name} BEFORE {event} ON audit FOR EACH ROW "
            f"WHEN ({condition}) {refuse}"
        )


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("stage", sa.Text),
        sa.Column("model", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("payload", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("error", sa.JSON),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("scope", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("request_digest", sa.Text),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("started_at", MOMENT),
        sa.Column("finished_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("caller", "idempotency_key", name="uq_jobs_caller_idempotency_key"),
    )
    op.create_index("ix_jobs_status", "jobs", ["status"])
    op.create_table(
        "learners",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_learners"),
    )
