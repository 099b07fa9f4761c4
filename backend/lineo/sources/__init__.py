"""Input files: what is in them, and their pixels."""
