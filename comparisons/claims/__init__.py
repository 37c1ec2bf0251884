"""What the user asserts. Start reading at `parsing.py`."""
