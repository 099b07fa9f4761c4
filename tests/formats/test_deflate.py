"""Lineo's own DEFLATE reads back in other decoders, and is about as small as a library's."""

import zlib

import imagecodecs
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

from lineo import parallel
from lineo.formats import deflate
from lineo.formats.pieces import streamed
from tests.formats.saving import attempt, open_cf
from tests.support import DAYS, cube


def stretches(random):
    """Noise of any skew, with runs of any length, and rare bytes that a sample misses."""
    parts = []
    for _ in range(random.integers(1, 6)):
        count = random.integers(2**16, 2**17)
        noise = random.geometric(random.choice([0.001, 0.02, 0.1, 0.3]), count) + random.integers(256)
        repeats = np.where(
            random.random(count) < random.choice([0, 0.002]), random.integers(1, 700, count), 1
        )
        parts += [noise.repeat(repeats), random.integers(0, 256, random.integers(40))]
    return np.concatenate(parts).astype(np.uint8)


@pytest.mark.parametrize("seed", range(40))
def test_blocks_of_noise_and_runs_inflate_to_what_they_were(seed):
    random = np.random.default_rng(seed)
    data, block = stretches(random), int(random.choice([1, 50_001, 2**18]))
    blocks = deflate.noise_blocks(data, block, loss=np.inf) or [zlib.compress(data, wbits=-15)]
    assert zlib.decompress(b"".join([*blocks, deflate.LAST_BLOCK]), -15) == data.tobytes()
    stream = deflate.compress(data, block)
    assert zlib.decompress(stream) == imagecodecs.deflate_decode(stream, out=len(data)) == data.tobytes()


def test_a_very_skewed_alphabet_gets_codes_that_a_decoder_accepts():
    random = np.random.default_rng(0)
    data = random.geometric(0.4, 2**23).astype(np.uint8)
    blocks = deflate.noise_blocks(data, len(data), loss=np.inf)
    assert zlib.decompress(b"".join([*blocks, deflate.LAST_BLOCK]), -15) == data.tobytes()


def test_noise_and_patterns_are_about_as_small_as_in_libdeflate():
    noise = np.random.default_rng(0).normal(0, 20, (512, 2048)).astype(np.int8)
    assert deflate.noise_blocks(noise.ravel().view(np.uint8))
    for data in noise, noise[:256].repeat(2, axis=0), noise[:, :32].repeat(64, axis=1), noise * 0:
        assert len(deflate.compress(data)) < 1.05 * len(imagecodecs.deflate_encode(data, level=1))


@pytest.mark.parametrize(
    ("format", "dtype", "shape"),
    [
        ("GTiff", "f4", (1024, 600)),
        ("GTiff", "f8", (515, 1030)),
        ("GTiff", "i2", (1030, 513)),
        ("netCDF", "f4", (515, 304)),
        ("PNG", "u1", (700, 501)),
    ],
)
def test_large_noisy_files_read_back_and_do_not_depend_on_threads(
    tmp_path, monkeypatch, format, dtype, shape
):
    values = np.random.default_rng(0).normal(100, 9, (2, *shape)).astype(dtype)
    values[0, 100:200, 50:] = np.nan if values.dtype.kind == "f" else 7
    sums = set()
    for threads in 1, 3:
        monkeypatch.setattr(parallel, "THREADS", threads)
        outputs = attempt(tmp_path / str(threads), cube(values, DAYS[:2]), format).outputs
        sums.add(tuple(each.sha256 for each in outputs))
    assert len(sums) == 1
    if format == "netCDF":
        assert_array_equal(open_cf(outputs[0].file.path)["var"], values)
        return
    for output, plane in zip(outputs, values, strict=True):
        with rasterio.open(output.file.path) as file:
            assert_array_equal(file.read(1), plane)
        if format == "GTiff":
            with rasterio.open(output.file.path, overview_level=0) as file:
                rows, columns = (
                    ((np.arange(own) + 0.5) * full / own).astype(int)
                    for own, full in zip(file.shape, shape, strict=True)
                )
                assert_array_equal(file.read(1), plane[np.ix_(rows, columns)])


def test_streaming_keeps_the_order_and_runs_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(parallel, "THREADS", 3)
    begun = []
    for position, result in enumerate(streamed(lambda item: begun.append(item) or item, range(50), share=2)):
        assert result == position
        assert len(begun) <= position + 7
    with pytest.raises(ZeroDivisionError):
        list(streamed(lambda item: 1 / (item - 20), range(50)))
