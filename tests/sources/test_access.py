"""Which paths and addresses may be read. Only the tests' own server is ever contacted."""

from urllib.parse import urlsplit

import pytest

from lineo.record import without_secrets
from lineo.sources.access import Access
from lineo.sources.web import Web
from lineo_processes.errors import OpenEOError
from tests import loopback
from tests.loopback import Reply, Server
from tests.stac_documents import asset, failure, image, item, stac, write

web = pytest.fixture(loopback.web)

PUBLIC = ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
PRIVATE = [
    "127.0.0.1",
    "::1",
    "10.0.0.1",
    "100.64.0.1",
    "0.0.0.0",
    "fd00::1",
    "::ffff:10.0.0.1",
    "64:ff9b::a00:1",
]
LINK_LOCAL = ["169.254.1.1", "fe80::1", "::ffff:169.254.1.1"]


def permits(access, address, url="http://host/"):
    try:
        access.check_address(urlsplit(url), address)
    except OpenEOError:
        return False
    return True


@pytest.mark.parametrize("address", PUBLIC + PRIVATE + LINK_LOCAL)
def test_a_server_reads_public_addresses_and_a_local_run_private_ones_too(address):
    assert permits(Access(), address) == (address in PUBLIC)
    assert permits(Access(own_machine=True, allow_udf=True), address) == (address not in LINK_LOCAL)


@pytest.mark.parametrize(
    ("allowed", "url", "expected"),
    [
        ("Host", "http://host:81/", True),
        ("host:443", "https://HOST/", True),
        ("[::1]:81", "http://[::1]:81/", True),
        ("host:81", "http://host:82/", False),
        ("host", "http://host.other/", False),
        ("host", "http://host@other/", False),
    ],
)
def test_the_operator_allows_a_host_or_one_of_its_ports(allowed, url, expected):
    assert permits(Access(allowed=(allowed,)), "10.0.0.1", url) == expected


def test_a_refused_host_gets_no_request_even_through_a_redirect(web, tmp_path):
    with Server(tmp_path / "other") as other:
        web.routes["/a"] = lambda _: Reply(302, headers={"Location": other.url})
        for url in other.url, f"{web.url}/a":
            with pytest.raises(OpenEOError, match=f"--allow 127.0.0.1:{other.server_port}"):
                Web(Access(allowed=(urlsplit(web.url).netloc,))).fetch(url, bool)
        assert not other.requests


def test_a_redirect_cannot_lead_to_a_file(web):
    path = write(web.folder / "item.json", {})
    web.routes["/a"] = lambda _: Reply(302, headers={"Location": path.as_uri()})
    assert failure(stac(f"{web.url}/a"), web.folder).code == "PermissionsInsufficient"


@pytest.mark.parametrize(
    "href", ["{outside}", "file://{outside}", "../data2/a.tif", "link/../../data2/a.tif"]
)
def test_paths_outside_the_data_folders_are_refused(tmp_path, href):
    data, outside = tmp_path / "data", tmp_path / "data2/a.tif"
    image(outside.parent, outside.name, [1])
    href = href.format(outside=outside)
    for call in stac(href), stac(write(data / "item.json", item({"a": asset(href)}))):
        assert failure(call, data).code == "PermissionsInsufficient"


def test_a_link_in_a_data_folder_is_followed(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(tmp_path)
    assert Access((tmp_path / "data",)).locate("link/a.json") == tmp_path / "data/link/a.json"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://h/a?se=2024&sig=abc%3D", "https://h/a?se=2024&sig=REDACTED"),
        (
            "https://h/a?X-Amz-Credential=a&X-Amz-Signature=b",
            "https://h/a?X-Amz-Credential=REDACTED&X-Amz-Signature=REDACTED",
        ),
        ("https://me:p@ss@h/a?access_token=b", "https://REDACTED@h/a?access_token=REDACTED"),
        ("https://h?to=me@home", "https://h?to=me@home"),
    ],
)
def test_secrets_are_taken_out_of_urls(url, expected):
    assert without_secrets(url) == expected
