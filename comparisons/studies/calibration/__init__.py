"""Measuring the verdict: how often it is a false alarm, and which errors it catches."""
