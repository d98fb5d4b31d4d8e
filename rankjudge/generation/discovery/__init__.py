"""Finding, in real dialogues, the failure types that a taxonomy lacks."""
