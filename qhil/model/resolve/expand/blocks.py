"""Finds an experiment's blocks, in it and in the files that it includes, and writes out each call of one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from qhil.model.limits import MAX_CALLED_STEPS, MAX_INCLUDED_FILES, MAX_NESTING
from qhil.model.quantities.scope import check_name
from qhil.model.resolve.expand.substitution import Argument, Substitution, changed, names_in_text, parts_of, within
from qhil.model.spec.experiment import BlocksFile, Experiment
from qhil.model.spec.files import Files, display_name
from qhil.model.spec.schema import Model
from qhil.model.spec.sequence import Block, Call, Repeat, Step
from qhil.model.yaml_text import location_of, parse_yaml
from qhil.support.errors import InputError, Location, suggest


def with_calls_written_out(experiment: Experiment, path: Path, files: Files) -> Experiment:
    """Each call becomes a `sequence` of its block's steps. `path` is the experiment's own."""
    if not (experiment.blocks or experiment.include):
        return experiment
    library = _Library(files)
    library.add(experiment, path, ())
    calls = _Calls(library.blocks, (*experiment.params, *experiment.sweep, *experiment.for_each))
    for name, block in library.blocks.items():
        calls.size_of_block(name, block.location, ())
    if experiment.sequence is None:
        return experiment
    total = 0
    for step in experiment.sequence:
        size = calls.size(step, ())
        total += size.called
        if total > MAX_CALLED_STEPS:
            cause = f"by here the calls have written out more than the limit of {MAX_CALLED_STEPS:,} steps"
            raise InputError(cause, "Put a call that is made many times in a `repeat`.", step.location)
        if size.depth > MAX_NESTING:
            raise _too_deep(step.location)
    return changed(experiment, sequence=calls.written_out(experiment.sequence))


def unknown_block(call: Call, known: Mapping[str, Block]) -> InputError:
    remedy = suggest(call.block, known) if known else "Only an experiment calls blocks, of its `blocks` or `include`."
    return InputError(f"unknown block '{call.block}'", remedy, call.where(call.block))


class _Library:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._included: set[str] = set()
        self._texts: dict[str, str | None] = {}
        self.blocks: dict[str, Block] = {}

    def add(self, document: Experiment | BlocksFile, path: Path, including: tuple[str, ...]) -> None:
        including = (*including, display_name(path))
        for named in document.include:
            self._include(path.parent / Path(named).expanduser(), document.where(named), including)
        text = self._files.texts.get(display_name(path))
        for name, block in document.blocks.items():
            location = block.where(name)
            check_name(name, "a block", location, dotted=True)
            for param in block.params:
                check_name(param, "a block's param", location)
            # One file may be reached by two paths.
            if name in self.blocks and self._texts[name] != text:
                cause = f"the block '{name}' is already defined at {self.blocks[name].location}"
                raise InputError(cause, "Rename one of them.", location)
            self.blocks[name], self._texts[name] = block, text

    def _include(self, path: Path, named_at: Location, including: tuple[str, ...]) -> None:
        name = display_name(path)
        if name in including:
            chain = " -> ".join([*including[including.index(name) :], name])
            raise InputError(f"{name} includes itself: {chain}", "Remove this `include`.", named_at)
        if name in self._included:
            return
        self._included.add(name)
        if len(self._included) > MAX_INCLUDED_FILES:
            cause = f"the experiment includes more than the limit of {MAX_INCLUDED_FILES} files"
            raise InputError(cause, "Put the blocks in fewer files.", named_at)
        data = parse_yaml(self._files.read(path, named_at), name)
        if not isinstance(data, dict) or not data.keys().isdisjoint(("bench", "sequence", "circuit", "instruments")):
            remedy = "An included file has `blocks`, and may have an `include` of its own."
            raise InputError(f"{name} is not a file of blocks", remedy, named_at)
        self.add(BlocksFile.model_validate(data), path, including)


class _Size(NamedTuple):
    steps: int
    called: int
    """This many of the steps come from blocks."""
    depth: int


class _Calls:
    def __init__(self, blocks: Mapping[str, Block], defined: tuple[str, ...]) -> None:
        self._blocks = blocks
        self._sizes: dict[str, _Size] = {}
        self._depth = 0
        self._outer_names = defined
        """These are the experiment's own names, and the indices of the loops around the step being written out."""

    def size(self, written: Model, calling: tuple[str, ...]) -> _Size:
        """Measure a step with its calls written out, without writing them out."""
        if isinstance(written, Call):
            self._check(written)
            inner = self.size_of_block(written.block, written.location, calling)
            return _Size(inner.steps, inner.steps, inner.depth)
        is_step = isinstance(written, Step)
        self._depth += is_step
        if self._depth > MAX_NESTING:
            raise _too_deep(written.location)
        parts = [self.size(part, calling) for part in parts_of(written)]
        self._depth -= is_step
        depth = max((part.depth for part in parts), default=0)
        return _Size(is_step + sum(part.steps for part in parts), sum(part.called for part in parts), is_step + depth)

    def size_of_block(self, name: str, location: Location, calling: tuple[str, ...]) -> _Size:
        if name in calling:
            chain = " -> ".join([*calling[calling.index(name) :], name])
            raise InputError(f"the block '{name}' calls itself: {chain}", "Use a `repeat` instead.", location)
        if name not in self._sizes:
            self._sizes[name] = self.size(self._blocks[name], (*calling, name))
        return self._sizes[name]

    def _check(self, call: Call) -> None:
        if call.block not in self._blocks:
            raise unknown_block(call, self._blocks)
        params = self._blocks[call.block].params
        for name in call.with_:
            if name not in params:
                cause = f"the block '{call.block}' has no param '{name}'"
                raise InputError(cause, suggest(name, params), call.where(name))
        for name, default in params.items():
            if default is None and name not in call.with_:
                remedy = f"Write `call: {{block: {call.block}, with: {{{name}: ...}}}}`."
                raise InputError(f"the block '{call.block}' needs a value for '{name}'", remedy, call.location)

    def written_out(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.written_out, value))
        if isinstance(value, Step) and value.call is not None:
            if len(list(_given(value))) > 1:  # The resolver refuses a step of two kinds.
                return value
            step = changed(value, call=None, sequence=self.written_out(self._body(value.call, value.location)))
            step.__pydantic_fields_set__.discard("call")
            return step
        if not isinstance(value, Model) or not any(parts_of(value)) or getattr(value, "pulse", None) is not None:
            return value
        outer, self._outer_names = self._outer_names, (*self._outer_names, *_index_of(value))
        parts = {name: self.written_out(part) for name, part in _given(value)}
        self._outer_names = outer
        return changed(value, **parts)

    def _body(self, call: Call, location: Location) -> tuple[Step, ...]:
        block = self._blocks[call.block]
        context = "\n".join([f"in the block '{call.block}', called at {location}", *location.contexts])
        values: dict[str, Argument] = {}
        for name, default in block.params.items():
            if name in call.with_:
                values[name] = call.with_[name]
            elif default is not None:
                earlier = Substitution(dict(values), context, copies_all=True)
                values[name] = earlier.argument(default, location_of(name, block.location))
        # A block's own index collides with no name around the call, and with none that the call passes in.
        taken = {*self._outer_names, *(name for each in values.values() for name in names_in_text(str(each)))}
        for index in sorted({name for each in within(block) for name in _index_of(each)} & taken - values.keys()):
            values[index] = next(name for n in count(2) if (name := f"{index}_{n}") not in taken)
        return tuple(map(Substitution(values, context, copies_all=True).model, block.do))


def _index_of(written: Model) -> tuple[str, ...]:
    index = written.__dict__.get("index") if isinstance(written, Repeat) else None
    return () if index is None else (index,)


def _given(written: Model) -> Iterator[tuple[str, Any]]:
    return ((name, part) for name, part in written.__dict__.items() if part is not None and part != ())


def _too_deep(location: Location) -> InputError:
    cause = f"with its calls written out, this is nested deeper than the limit of {MAX_NESTING}"
    return InputError(cause, "Flatten it.", location)
