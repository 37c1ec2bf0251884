"""Whether two models have the same posterior.

naming.py          Which variables they share, and the user's mapping
sides.py           One model, with what the other lacks integrated out
correspondence.py  Which point of one is which point of the other
densities.py       The log densities at those points, which is exact and needs no draws
locating.py        After a failure: the variables and the terms that differ
repairs.py         After a failure: the causes whose repair removes it
posteriors.py      Where the densities cannot settle it: derivations, or draws
"""
