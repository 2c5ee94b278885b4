"""Builds the wheel and the source distribution. pip runs this too, so: Python 3.8, standard library only."""
