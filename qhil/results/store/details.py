"""What the instruments say of themselves over a run and its resumptions: versions, revisions and settings."""

from __future__ import annotations

from collections.abc import Mapping

from qhil.support.errors import InputError, InstrumentError

UNKNOWN = "unknown"
"""An instrument gives this for what it learns only once it has played."""

_SETTINGS = ".settings."
_MOST_LISTED = 8


def is_setting(key: str) -> bool:
    return _SETTINGS in key


def updated(stored: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    return {**stored, **{key: text for key, text in now.items() if text != UNKNOWN or key not in stored}}


def change_notes(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"{key} was {old} for earlier batches, and then {new}"
        for key, old in stored.items()
        if (new := now.get(key, old)) != old and UNKNOWN not in (old, new)
    ]


def check_same_settings(
    stored: Mapping[str, str], now: Mapping[str, str], backends: Mapping[str, str], has_played: bool
) -> None:
    """Before it has played, an instrument need not have told every setting."""
    differences = []
    for name, backend in backends.items():
        old, new = ({k: text for k, text in each.items() if k.startswith(name + _SETTINGS)} for each in (stored, now))
        if not old and backend != "hardware":  # The first release recorded none, and a simulator has none of its own.
            continue
        differences += [
            f"{key} was {old.get(key, 'not recorded')} and is {new.get(key, 'not reported')}"
            for key in (old | new if has_played else new)
            if old.get(key) != new.get(key)
        ]
    if differences:
        more = f", and {len(differences) - _MOST_LISTED} more" * (len(differences) > _MOST_LISTED)
        raise (InstrumentError if has_played else InputError)(
            f"the settings are not those of the earlier batches: {'; '.join(differences[:_MOST_LISTED])}{more}",
            "Put them back as they were, and then resume; or begin a new run. The earlier batches are kept.",
        )
