"""From a `Graph` to the `Routine` of one instance.

Arrays are values, but a buffer that nothing else still reads is changed in place. That is how
`x.at[i].add(y)` in a loop costs one element, and how a branch passes on an array for nothing.
"""

from collections.abc import Callable, Iterable, Sequence

from eluderjax.compiler import arrays, fusion, linalg, operations, sequences
from eluderjax.compiler.arrays import Array, Lazy, Single, Stored, held_in
from eluderjax.compiler.builder import Builder
from eluderjax.compiler.graph import Graph, Node, Region, Var, free_variables
from eluderjax.compiler.scalar import Block, Buffer, Routine, Value

DEEPEST = 48  # lazy arrays in a chain; a longer one would strain Python's stack

_OPERATIONS: dict[str, Callable[..., list[Array]]] = {
    "constant": operations.constant,
    "iota": operations.iota,
    "map": operations.map_,
    "view": operations.view,
    "reshape": operations.reshape,
    "reduce": operations.reduce,
    "assemble": operations.assemble,
}
_CALLS = linalg.ROUTINES | sequences.ROUTINES


def schedule(graph: Graph, batched: Sequence[bool]) -> Routine:
    """The routine's arguments are the root's parameters, and then its results, all batched."""
    b, root = Builder(), graph.root
    given: dict[Var, Array] = {}
    for k, (var, is_batched) in enumerate(zip(root.params, batched, strict=True)):
        buffer = b.buffer(var.size, var.dtype, argument=k, batched=is_batched)
        given[var] = _own_row(b, buffer, var) if is_batched else held_in(b, buffer, var.shape)
    copies = [buffer for x in given.values() for buffer in x.reads if buffer.argument is None]
    results = _Scope(b, root, given, copies).run()
    for group in arrays.by_shape(results):
        shape = results[group[0]].shape
        targets = [
            b.buffer(results[k].size, results[k].dtype, argument=len(given) + k, batched=True)
            for k in group
        ]
        for at in arrays.nest(b, shape):
            for k, target in zip(group, targets, strict=True):
                b.store(target, b.lane() * target.size + arrays.flat(at, shape), results[k].at(at))
    return Routine(b.root)


def _own_row(b: Builder, buffer: Buffer, var: Var) -> Array:
    def element(at: arrays.Position) -> Value:
        return b.load(buffer, b.lane() * var.size + arrays.flat(at, var.shape))

    return arrays.store(b, [Lazy(*var.type, element, (), arrays.UNROLLED_COST)])[0]


class _Scope:
    """One region as it is written: the arrays still to be used, and the buffers it may change."""

    def __init__(
        self,
        b: Builder,
        region: Region,
        given: dict[Var, Array],
        lent: Iterable[Buffer],
        homes: Sequence[Buffer] = (),
    ) -> None:
        """`homes` are the buffers that the results will end in, if those are known."""
        self._builder, self._region, self._lent = b, region, set(lent)
        self._homes = dict(zip(region.results, homes, strict=False))
        self._first_number = next(b.numbers)  # of the buffers that it makes itself
        self._steps = list(fusion.steps(region))
        self._last_use: dict[Var, Node | None] = {}
        for node in (node for step in self._steps for node in step.nodes):
            self._last_use.update(dict.fromkeys((*node.args, *free_variables(node)), node))
        self._last_use.update(dict.fromkeys(region.results))
        self._live = {var: array for var, array in given.items() if var in self._last_use}

    def run(self) -> list[Array]:
        for step in self._steps:
            for node in step.nodes:
                self._visit(node)
                if any(self._live[out].depth > DEEPEST for out in node.outs if out in self._live):
                    self._store([*step.stored, *node.outs])
            self._store(step.stored)
        return [self._live[var] for var in self._region.results]

    def _visit(self, node: Node) -> None:
        args = [self._live[var] for var in node.args]
        around = {var: self._live[var] for var in free_variables(node)}
        for var in {*node.args, *around}:
            if self._last_use[var] is node:
                del self._live[var]
        pairs = zip(node.outs, self._write(node, args, around), strict=True)
        self._live.update((var, array) for var, array in pairs if var in self._last_use)

    def _write(self, node: Node, args: list[Array], around: dict[Var, Array]) -> list[Array]:
        b = self._builder
        if node.op == "cond":
            return self._cond(node, args[0].only(), around)
        if node.op == "loop":
            return self._loop(node, args, around)
        if node.op == "scatter":
            return [self._scatter(node, *args)]
        if node.op == "call":
            outs = [b.buffer(out.size, out.dtype) for out in node.outs]
            _CALLS[node.attr[0]](
                b, outs, *args, *node.attr[1:], shapes=[o.shape for o in node.outs]
            )
            return self._results(node, outs)
        if not node.regions:
            return _OPERATIONS[node.op](b, node, *args)

        def combine(*values: Value) -> tuple[Value, ...]:
            given = around | dict(zip(node.regions[0].params, map(Single, values), strict=True))
            return tuple(x.only() for x in _Scope(b, node.regions[0], given, ()).run())

        return operations.reduce(b, node, *args, combine=combine)

    def _results(self, node: Node, buffers: Sequence[Buffer]) -> list[Array]:
        pairs = zip(buffers, node.outs, strict=True)
        return [held_in(self._builder, buffer, out.shape) for buffer, out in pairs]

    def _owns(self, buffer: Buffer) -> bool:
        is_scratch = buffer.argument is None and buffer.table is None
        return buffer in self._lent or (is_scratch and buffer.number > self._first_number)

    def _is_spare(self, buffer: Buffer, others: Iterable[Array] = ()) -> bool:
        readers = (*self._live.values(), *others)
        return self._owns(buffer) and not any(buffer in array.reads for array in readers)

    def _store(self, variables: list[Var]) -> None:
        """An array replaces the carried array that it is computed from, which saves a copy."""
        b = self._builder
        due = {var: self._live.pop(var) for var in variables if var in self._live}
        outs, targets = list(due.values()), []
        if not outs or outs[0].size == 1:
            self._live |= {var: Single(array.only(), array.shape) for var, array in due.items()}
            return
        is_loop = arrays.unrolled_axes(outs[0].shape, outs) < len(outs[0].shape)
        for var, array in due.items():
            choices = [self._homes[var]] if var in self._homes else _overwritable(array) * is_loop
            spare = (
                buffer
                for buffer in choices
                if buffer in self._lent and buffer not in targets and self._is_spare(buffer)
                if all(out.reads.get(buffer, True) for out in outs)
            )
            targets.append(next(spare, None) or b.buffer(array.size, array.dtype))
        arrays.fill(b, targets, outs)
        self._live |= {v: Stored(b, at, v.shape) for v, at in zip(due, targets, strict=True)}

    def _buffer_for(self, array: Array, others: Sequence[Array]) -> Buffer:
        """A buffer that may hold the array and then be changed, while `others` are still read."""
        spare = (buffer for buffer in _overwritable(array) if self._is_spare(buffer, others))
        return next(spare, None) or self._builder.buffer(array.size, array.dtype)

    def _scatter(self, node: Node, x: Array, *args: Array) -> Array:
        b = self._builder
        if isinstance(x, Stored) and self._owns(x.buffer):  # copy its small readers, and not x
            small = lambda a: x.buffer in a.reads and 2 * a.size <= x.size  # noqa: E731
            args = tuple(arrays.store(b, [a])[0] if small(a) else a for a in args)
            self._live |= {v: arrays.store(b, [a])[0] for v, a in self._live.items() if small(a)}
        target = self._buffer_for(x, args)
        arrays.assign(b, [target], [x])
        operations.scatter(b, node, target, *args)
        return held_in(b, target, x.shape)

    def _loop(self, node: Node, first: list[Array], around: dict[Var, Array]) -> list[Array]:
        b, body = self._builder, node.regions[-1]
        carried = [
            self._buffer_for(array, [*around.values(), *first[:k], *first[k + 1 :]])
            for k, array in enumerate(first)
        ]
        arrays.assign(b, carried, first)

        def enter(region: Region, *counter: Array) -> list[Array]:
            params = zip(region.params, (*counter, *self._results(node, carried)), strict=True)
            own = carried if region is body else []
            return _Scope(b, region, around | dict(params), own, own).run()

        if node.attr is None:
            with b.as_long_as(lambda: enter(node.regions[0])[0].only()):
                arrays.assign(b, carried, enter(body))
        else:
            for i in b.count(0, b.integer(node.attr)):
                arrays.assign(b, carried, enter(body, Single(b.integer(i))))
        return self._results(node, carried)

    def _cond(self, node: Node, which: Value, around: dict[Var, Array]) -> list[Array]:
        b, last = self._builder, len(node.regions) - 1
        read = {buffer for array in around.values() for buffer in array.reads}
        spare = {buffer for buffer in read if self._is_spare(buffer)}
        blocks, results = [Block(b.block) for _ in node.regions], []
        for block, region in zip(blocks, node.regions, strict=True):
            with b.inside(block):
                results.append(_Scope(b, region, around, spare).run())
        targets: list[Buffer] = []
        for out, choices in zip(node.outs, zip(*results, strict=True), strict=True):
            reused = (buffer for array in choices for buffer in _overwritable(array))
            free = (buffer for buffer in reused if buffer in spare and buffer not in targets)
            targets.append(next(free, None) or b.buffer(out.size, out.dtype))
        if which.op == "convert" and which.high == 1 == last and which.args[0].dtype.kind == "b":
            conditions = [~which.args[0], which.args[0]]
        else:
            conditions = [which.max(0).min(last).eq(k) for k in range(last + 1)]
        for block, condition, outs in zip(blocks, conditions, results, strict=True):
            with b.when(condition, block):
                arrays.assign(b, targets, outs)
        return self._results(node, targets)


def _overwritable(array: Array) -> list[Buffer]:
    """The buffers that the array could be written to while it is being read from them."""
    return [buffer for buffer, held in array.reads.items() if held and buffer.dtype == array.dtype]
