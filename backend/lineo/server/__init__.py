"""The processes of `lineo serve` and `lineo worker`: a supervisor, the API and the workers."""
