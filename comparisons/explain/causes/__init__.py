"""Suspected causes of a mismatch. A new kind of hint is one new file here.

Each file defines `repairs(mismatch)`, which yields a `Repair` of the formula or of the model for
each hypothesis, and `RANK`, its place among the files when several work.
"""
