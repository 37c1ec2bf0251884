"""Tables as people save them. Start reading at `reading.py`."""
