"""Which collections there are, and what they hold. Metadata only."""
