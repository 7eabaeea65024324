"""What an experiment and a bench share: they are whole files, with a format version."""

from typing import Any

from qhil.model.spec.schema import FORMAT_VERSION, Model, Version
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location


class Document(Model):
    qhil: Version = FORMAT_VERSION

    @classmethod
    def _check_keys(cls, data: Any, location: Location) -> None:
        # A later version has keys that this one lacks, and removing them would be the wrong remedy.
        version = data.get("qhil") if isinstance(data, dict) else None
        if str(version).isdecimal() and float(str(version)) > FORMAT_VERSION:
            cause = f"this file has format version {version}, and this qhil reads version {FORMAT_VERSION}"
            raise InputError(cause, "Upgrade qhil.", location_of(version, location))
        super()._check_keys(data, location)
