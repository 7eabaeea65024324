"""Devices that take the place of a lab's controllers. ARTIQ's own Python imports a copy, so it uses nothing of qhil."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

_ASKED_BY_ARTIQ = ("_", "artiq_", "kernel_invariants", "close", "notify_run_end")
"""ARTIQ tests whether a device has attributes that begin like this."""


class Answers:
    """Each of its methods takes any arguments, and returns the bench's answer."""

    def __init__(self, dmgr: object, name: str, answers: dict[str, Any]) -> None:
        self._name, self._answers = name, answers

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in vars(self).get("_answers", ()) and method.startswith(_ASKED_BY_ARTIQ):
            raise AttributeError(method)

        def call(*arguments, **keywords):  # type: ignore[no-untyped-def]  # ARTIQ's compiler would read annotations.
            if method not in self._answers:
                raise NotImplementedError(
                    f"qhil never contacts '{self._name}', and has no stand-in for its {method}(). Put "
                    f"`stand_ins: {{{self._name}: {{{method}: ANSWER}}}}` on the instrument in a bench."
                )
            return self._answers[method]

        return call


def of_the_lab(dmgr: object, name: str, folder: str) -> Any:
    """Make an instance of the class `module:Class`, whose module may lie in this folder."""
    module, _, attribute = name.partition(":")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return getattr(importlib.import_module(module), attribute)()
