"""The openEO processes, on lazy cubes.

`cubes` is the data model, `families` has the processes, and `registry` ties each to its definition.
"""
