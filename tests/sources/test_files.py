import hashlib
import os

from lineo.sources.files import File, checksums


def test_a_cached_checksum_is_never_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(File, "is_settled", True)
    path, cache = tmp_path / "input", tmp_path / "cache.db"
    path.write_bytes(b"one")
    before = File.at(path)
    assert checksums([before], cache) == {before: hashlib.sha256(b"one").hexdigest()}
    while File.at(path) == before:  # the same size and modification time
        path.write_bytes(b"two")
        os.utime(path, ns=(before.modified_ns, before.modified_ns))
    assert checksums([before], cache) == {}
    assert list(checksums([File.at(path)], cache).values()) == [hashlib.sha256(b"two").hexdigest()]
