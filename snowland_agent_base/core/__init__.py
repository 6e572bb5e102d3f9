"""What every layer builds on: the run, middleware, errors, text and waiting."""
