"""Models that run in this process, on transformers. They need the `local` extra."""
