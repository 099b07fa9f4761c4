"""The Python client puts a file's name into the URL as it is."""

import pytest
from openeo.rest import OpenEoApiError

import lineo


def test_a_name_that_a_question_mark_would_cut_short_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    (source := tmp_path / "source").write_text("1")
    connection = lineo.connect(tmp_path / "data", home=tmp_path / "home")
    with pytest.raises(OpenEoApiError, match=r"\[400\] FilePathInvalid.*%3F"):
        connection.upload_file(source, "plot?1.tif")
    assert not connection.list_files()
    connection.upload_file(source, "plot%3F1.tif")
    assert [file.metadata["path"] for file in connection.list_files()] == ["plot?1.tif"]
