"""A frozen dataclass for each thing that a check can find, with the words that describe it.

The checks make these, and nothing else words them. No logic reads the words.
"""
