"""A model against itself, wherever its author wrote one thing in two ways."""
