"""Other libraries' samplers with their default settings, as functions of (target, draws, rng).

Each keeps what it has compiled, and tells the target of evaluations that bypass `logp` and `grad`.
"""
