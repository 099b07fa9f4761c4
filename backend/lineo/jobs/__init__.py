"""The job queue, which is the database, and the workers that drain it.

    created -> queued -> running -> finished | error | canceled

A queued job that is stopped goes back to created. A running one whose worker dies goes back to queued.
"""
