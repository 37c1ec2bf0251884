"""A model's log density, behind the small protocol in `protocol.py`.

A new kind of model is a subclass of `Density` in a new file here, and a function that returns one.
"""
