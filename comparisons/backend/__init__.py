"""The only place that imports PyTensor, nutpie or Numba, or knows their versions."""
