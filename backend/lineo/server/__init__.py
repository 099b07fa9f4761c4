"""The processes of `lineo serve`: one supervisor, gunicorn for the API, and the workers."""
