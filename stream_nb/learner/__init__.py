"""A model with the names of its fields and classes, which every interface learns through."""
