"""What the end-to-end tests, the scenarios and the soaks share."""
