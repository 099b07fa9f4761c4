"""Questions that a past run's provenance answers: is it intact, does it repeat, and why this value?"""
