"""The checks and the verdict. Start reading at `engine.py`."""
