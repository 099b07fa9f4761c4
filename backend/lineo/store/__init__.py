"""The home folder: the database, the signing key and the results."""
