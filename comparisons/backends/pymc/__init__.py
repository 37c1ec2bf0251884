"""PyMC models. Only this folder imports PyTensor, nutpie or Numba, or knows their versions."""
