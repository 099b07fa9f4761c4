"""NetCDF files and Zarr stores of stations."""

import shapely

from lineo.sources import cf, cf_axes, datasets
from lineo.sources.cf_packing import packing
from lineo.sources.files import File
from lineo.sources.reading import Reading
from lineo.sources.tables import Column, Table
from lineo.sources.times import temporal
from lineo_processes.cubes.features import geometry_dimension
from lineo_processes.extents import LON_LAT


def stations(
    opened: datasets.Opener, located: datasets.Locator, file: File, reading: Reading
) -> Table | None:
    """A CF `timeSeries`: variables along one dimension that has a longitude and a latitude."""
    with opened(file, reading) as dataset:
        found = cf.variables(dataset)
        lines = {name: each for name, each in found.items() if each.ndim == 1}
        lon, lat = (
            next((each for name, each in lines.items() if cf_axes.role(name, each) == axis), None)
            for axis in "xy"
        )
        if lon is None or lat is None or lon.dims != lat.dims:
            return None
        station, roles = str(lon.dims[0]), cf_axes.roles(found)
        time = next((name for name, role in roles.items() if role == "t" and name != station), None)
        columns = {}
        for name, variable in cf.measurements(dataset).items():
            index = tuple("y" if each == station else "t" if each == time else "" for each in variable.dims)
            if "y" in index and all(index) and name != station and not cf_axes.role(name, variable):
                read = datasets.Slice(opened, located, file, name, variable.shape, index)
                columns[name] = Column(packing(variable), read, "t" in index)
        texts = {name: cf.texts(each) for name, each in found.items() if each.dims[:1] == (station,)}
        texts = {name: each for name, each in texts.items() if each}
        key = next((name for name in texts if "cf_role" in found[name].attrs), station)
        ids = texts.get(key) or (cf.labels(found[key], lon.size) if key in found else None)
        points = shapely.points(*(packing(each).unpack(each.to_numpy()) for each in (lon, lat)))
        properties = [{name: each[row] for name, each in texts.items()} for row in range(lon.size)]
        geometries = geometry_dimension(list(points), LON_LAT, ids, properties)
        t = temporal(found[time]) if time in found and time else None
    return Table((file,), geometries, t, columns)
