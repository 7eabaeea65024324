"""This ends the device database's copy. It runs in each ARTIQ program that loads that, so it uses nothing of qhil."""

import copy
import os
import sys


def prepare_artiq(folders: list[str]) -> None:
    """Let ARTIQ import from these folders, and keep its datasets as a master would."""
    sys.path += [folder for folder in folders if folder not in sys.path]
    if "artiq.master.worker" in sys.modules:  # A master's workers never load the database, but inherit its environment.
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*given, *folders]))
    if "artiq.master.worker_db" in sys.modules and (databases := sys.modules.get("artiq.master.databases")):
        # With no master, an experiment and the dataset database share each broadcast list, and both append to it.
        update = databases.DatasetDB.update
        databases.DatasetDB.update = lambda self, change: update(self, copy.deepcopy(change))
