"""The commands of ./dev. They run before anything is installed: Python 3.8, standard library only."""
