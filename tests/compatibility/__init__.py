"""What every later version is held to, and the recording of it."""
