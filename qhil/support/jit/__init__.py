"""The one way that inner loops are compiled: a small subset of Python goes straight to LLVM.

A CI job starts cold, so what counts is the time to compile, and numba takes ten times as long on these loops.
`docs/contributing/compiled-loops.md` gives the subset.
"""

from qhil.support.jit.entry import jit
from qhil.support.jit.marks import jit_inline, jit_inner

__all__ = ["jit", "jit_inline", "jit_inner"]
