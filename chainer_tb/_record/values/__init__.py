"""One kind of value a file: check it, and turn it into the body of an event."""
