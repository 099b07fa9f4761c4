"""Dates and bands from the names of files and folders."""
