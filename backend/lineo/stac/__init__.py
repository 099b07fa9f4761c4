"""STAC 1.1 for collections and for results."""
