"""Lineo's description of its API."""

import yaml

from tests.conformance.apart import ROOT


def operations(description):
    return {
        (path, method): each
        for path, item in description["paths"].items()
        for method, each in item.items()
        if method != "parameters"
    }


OURS = yaml.safe_load((ROOT / "openapi" / "lineo.yaml").read_text())
OPERATIONS = operations(OURS)
