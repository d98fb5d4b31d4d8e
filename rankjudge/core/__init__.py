"""The records, the taxonomy, the scoring rule and errors. Nothing here reads or writes a file."""
