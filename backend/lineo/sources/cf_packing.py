"""The CF conventions for values: how they are packed, and which are no-data."""

from __future__ import annotations

import re

import numpy as np

from lineo.lazy import netCDF4, xr
from lineo.sources.layer import Packing

_PACKING = (
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "nodata",  # as the Open Data Cube has it
    "valid_range",
    "valid_min",
    "valid_max",
)
_NUMBER = re.compile(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?")


def packing(variable: xr.Variable) -> Packing:
    attributes = {
        key: np.ravel(value) for key, value in variable.attrs.items() if key in _PACKING and value is not None
    }
    on_disk = stored = np.dtype(np.uint8) if variable.dtype == bool else variable.dtype.newbyteorder("=")
    if on_disk.kind == "i" and str(variable.attrs.get("_Unsigned")).lower() == "true":
        stored = np.dtype(f"u{on_disk.itemsize}")
    factors = [attributes[key][0] for key in ("scale_factor", "add_offset") if key in attributes]

    def numbers(key: str) -> list[float]:
        values = attributes.get(key, np.empty(0, on_disk))
        if values.dtype.kind in "iu" and on_disk.kind in "iu":
            return [value % 256**stored.itemsize if stored != on_disk else value for value in values.tolist()]
        if values.dtype.kind == "U":
            return [float(text) for text in values.tolist() if _NUMBER.fullmatch(text)]
        # A packed variable's limits in another type are not limits of the stored values.
        foreign = factors and key.startswith("valid") and values.dtype.kind != on_disk.kind
        return [] if foreign else values.astype(np.float64).tolist()

    # What was never written holds the library's fill value, which among floats is no real value.
    unwritten = [float(netCDF4.default_fillvals["f8"])] if on_disk.kind == "f" else []
    nodata = (numbers("_FillValue") or unwritten) + numbers("missing_value") + numbers("nodata")
    valid = numbers("valid_range") or (numbers("valid_min") or [-np.inf]) + (numbers("valid_max") or [np.inf])
    return Packing(
        stored,
        tuple(dict.fromkeys(value for value in nodata if not np.isnan(value))),
        float(attributes.get("scale_factor", [1])[0]),
        float(attributes.get("add_offset", [0])[0]),
        precision=np.result_type(np.float32, *factors),  # unpacked values have the type of these attributes
        valid=(valid[0], valid[-1]) if np.isfinite(valid).any() else None,
        units=str(variable.attrs.get("units") or "") or None,
    )
