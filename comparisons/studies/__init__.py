"""Many checks under one verdict: of a formula, of a sampler, and of the verdict itself."""
