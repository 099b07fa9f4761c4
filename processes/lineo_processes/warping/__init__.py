"""Resampling by every method of gdalwarp, with results that do not depend on how the work is cut up."""
