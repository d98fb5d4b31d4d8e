"""The records that a program hands to rankjudge or gets from it."""

from rankjudge.core.records import Document

__all__ = ["Document"]
