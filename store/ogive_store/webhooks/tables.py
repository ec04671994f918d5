"""The webhooks' part of the schema. Any change here needs a migration."""

import sqlalchemy as sa

from ogive_store.tables import Text, metadata

webhooks = sa.Table(
    "webhooks",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    sa.Column("id", Text, primary_key=True),
    sa.Column("url", Text, nullable=False),
    sa.Column("events", Text, nullable=False),  # separated by spaces
    sa.Column("secret", Text, nullable=False),
    sa.Column("last_failure", Text),
    sa.Column("created_at", sa.Double, nullable=False),
)

# What is still to be delivered.
webhook_messages = sa.Table(
    "webhook_messages",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    sa.Column("webhook", Text, primary_key=True),
    sa.Column("id", Text, primary_key=True),
    sa.Column("body", Text, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.ForeignKeyConstraint(["tenant", "webhook"], list(webhooks.primary_key), ondelete="CASCADE"),
    sa.Index("webhook_messages_by_due", "due_at"),
)
