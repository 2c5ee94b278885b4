"""Long-running fault tests, run by `./dev soak NAME`."""
