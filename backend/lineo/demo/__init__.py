"""The demo's scene. Its `flood_mapper.py` is a link to the one in `examples/`."""
