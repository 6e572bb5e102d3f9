"""What the five steps stand on: sessions, the gate in front of tools, recovery and streams. All private."""
