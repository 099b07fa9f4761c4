"""The parameters that a user's process declares, and whether arguments suit them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from lineo.graph.schemas import mismatch
from lineo_processes.errors import OpenEOError, invalid, listing


@dataclass(frozen=True)
class Signature:
    title: str  # of the process, for messages
    declared: dict[str, dict[str, Any]]
    undeclared: frozenset[str] = frozenset()  # further names that it takes

    @property
    def defaults(self) -> dict[str, Any]:
        """An optional parameter that states no default is null."""
        return {
            name: each.get("default")
            for name, each in self.declared.items()
            if "default" in each or each.get("optional")
        }

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The checked arguments, with the defaults of the others."""
        self.check_known(arguments)
        for name, value in arguments.items():
            self.check_value(name, value)
        return self.defaults | arguments

    def check_known(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.declared and name not in self.undeclared:
                known = listing(dict.fromkeys([*self.declared, *sorted(self.undeclared)]))
                message = f"{self.title} has no parameter '{name}'. It has {known}."
                raise OpenEOError("ProcessParameterUnsupported", message)

    def check_names(self, arguments: Mapping[str, Any]) -> None:
        self.check_known(arguments)
        for name in sorted(self.declared.keys() - self.defaults.keys() - arguments.keys()):
            raise OpenEOError("ProcessParameterRequired", f"{self.title} needs the parameter '{name}'.")

    def check_value(self, name: str, value: Any, in_callback: bool = False) -> None:
        parameter = self.declared.get(name, {})
        # Published processes often have a default, mostly null, that their own schema does not allow.
        default = parameter.get("default", None if parameter.get("optional") else ...)
        if type(value) is type(default) and value == default:
            return
        if reason := mismatch(value, parameter.get("schema"), in_callback):
            raise invalid(name, f"{reason}.")


def declared_parameters(process: dict[str, Any]) -> dict[str, dict[str, Any]]:
    declared = process.get("parameters") or []
    if not isinstance(declared, list) or not all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in declared
    ):
        raise OpenEOError("ProcessInvalid", "'parameters' must be a list of objects that have a 'name'.")
    by_name = {each["name"]: each for each in declared}
    if len(by_name) < len(declared):
        raise OpenEOError("ProcessInvalid", "Two of the 'parameters' have the same name.")
    return by_name
