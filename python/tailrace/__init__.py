"""Change data capture and durable topics."""

from tailrace._native import __version__

__all__ = ["__version__"]
