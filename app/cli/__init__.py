"""One file a command. Each imports PyMC only once it runs, so that `--help` is instant."""
