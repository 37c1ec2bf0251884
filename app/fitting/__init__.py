"""`bt.fit`. Start reading at `fit.py`."""
