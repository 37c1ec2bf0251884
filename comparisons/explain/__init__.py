"""What a result says beyond its checks: the opening sentence, and the hints."""
