"""A call on arrays, from its checked options to its launches."""
