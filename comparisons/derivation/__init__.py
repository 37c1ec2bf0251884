"""An exact posterior from the model's log density alone. Start reading at `exact.py`."""
