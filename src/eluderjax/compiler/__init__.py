"""A compiler from traced JAX functions to vector code, with one instance in each lane.

It knows nothing of bandits. `docs/architecture.md` describes the stages, which are, in order:

    trace      a jaxpr, as a `graph.Graph` of a few kinds of array operation
    simplify   the same graph, less its dead code, and with work moved into branches
    schedule   a `scalar.Routine`: loops, branches and buffers for one instance
    loops      the same routine, with loops merged and dead statements removed
    lanes      which values and buffers differ between instances
    llvm       LLVM's text, for a `target.Target`
    program    machine code, cached on disk and called from threads
"""
