"""The service desk under races, kills and load."""
