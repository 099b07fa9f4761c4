"""Checks users' Python code, and runs it in processes of its own.

`session` is one run's side of it. `nursery` forks the processes, `keeper` holds each to its `bounds`, and
`inside` is what runs in them.
"""
