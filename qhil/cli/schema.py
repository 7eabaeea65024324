"""`qhil schema`."""

import json
from enum import StrEnum
from typing import Annotated

import typer


class Kind(StrEnum):
    experiment = "experiment"
    bench = "bench"
    blocks = "blocks"
    plan = "plan"


def schema(kind: Annotated[Kind, typer.Argument(help="Which kind of file.")]) -> None:
    """Print the JSON Schema that gives an editor completion and checks."""
    typer.echo(schema_text(kind), nl=False)


def schema_text(kind: Kind) -> str:
    from qhil.devices.physics.catalogue import with_built_in_models
    from qhil.model.spec.bench import Bench
    from qhil.model.spec.experiment import BlocksFile, Experiment
    from qhil.model.spec.schema import Model
    from qhil.model.spec.tuning import TuningPlan

    if kind is Kind.bench:
        generated = with_built_in_models(Bench.model_json_schema())
    else:
        models: dict[Kind, type[Model]] = {Kind.experiment: Experiment, Kind.blocks: BlocksFile, Kind.plan: TuningPlan}
        generated = models[kind].model_json_schema()
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **generated}, indent=1) + "\n"
