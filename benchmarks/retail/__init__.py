"""The retail replay: known-good calls, sent through the HTTP service while its workers are killed."""
