"""What compiled loops share: the decorators, operations on arrays and bytes, one hash table."""
