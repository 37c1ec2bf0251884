"""Whether a step of a sampler leaves the posterior as it is, with no exact posterior to go by.

Draw parameters from the prior and data given those. The parameters are then an exact posterior draw
for those data, and a right step keeps them so. Every function of the two therefore has the same
mean before and after (Geweke, 2004; Gandy and Scott, 2020).

    prior.py      The replicates, and the models that are refused.
    fidelity.py   That PyMC's draws follow its density.
    calls.py      Calling the step, and the steps that are refused.
    habits.py     What the step's result depends on.
    functions.py  The test functions, with `labels.py` and `paired.py`.
    trial.py      The test itself.
    showing.py    The figure and the table.
"""
