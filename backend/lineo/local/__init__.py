"""`lineo.connect`: the API and the workers inside the caller's process, behind the ordinary openEO client."""
