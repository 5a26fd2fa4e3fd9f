"""A compiler from traced JAX functions to vector code, with one instance in each lane.

It knows nothing of bandits. `docs/architecture.md` describes the stages, which are, in order:

    trace      a jaxpr, as a `graph.Graph` of a few kinds of array operation
    simplify   the same graph, less its dead code, and with work moved into branches
    schedule   a `scalar.Routine`: loops, branches and buffers for one instance
    narrowing  the same routine, with loops cut to the elements that they change
    loops      with dead statements removed, and the others in a better order
    unrolling  with the passes of inner loops interleaved
    lanes      which values and buffers differ between instances
    llvm       LLVM's text, for a `target.Target`
    program    machine code, cached on disk and called from threads
"""
