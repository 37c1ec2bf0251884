"""Testing a sampler on targets whose answers are known. Start reading at `trial.py`."""
