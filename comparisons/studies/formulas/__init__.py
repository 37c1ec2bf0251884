"""`check_formula`. Start reading at `check.py`."""
