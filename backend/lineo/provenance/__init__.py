"""W3C PROV. The PROV-JSON document is the stored record, and every other form is rendered from it."""

FORMAT_VERSION = 1
DOCUMENT = "provenance.json"
PICTURE = "provenance.svg"
MEDIA_TYPES = {DOCUMENT: "application/json", PICTURE: "image/svg+xml"}
RELATION = "http://www.w3.org/ns/prov#has_provenance"
