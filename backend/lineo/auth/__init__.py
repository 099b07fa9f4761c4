"""Who may come in, and which links are ours."""
