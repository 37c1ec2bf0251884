"""Work in other processes: running it, stopping it, and keeping what has finished."""
