"""The built-in cases. Each is the module of that name here, with a function `build`."""
