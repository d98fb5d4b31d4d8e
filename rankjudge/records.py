"""The records that a program hands to rankjudge or gets from it."""

from rankjudge.core.conversations import Message
from rankjudge.core.records import Answer, Document, Item, Judgment, Label

__all__ = ["Answer", "Document", "Item", "Judgment", "Label", "Message"]
