"""The kinds of judge. A new one is a subclass of `Answerer` and a row in `BACKENDS`."""
