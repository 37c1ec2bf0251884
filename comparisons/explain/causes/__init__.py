"""Suspected causes of a mismatch. A new kind of hint is one new file here.

Each file defines `causes(mismatch)`, which yields a `Suspect` for each hypothesis that passed
one of the mismatch's two tests, and `RANK`, its place among the files when several fit.
"""
