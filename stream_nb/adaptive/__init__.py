"""The adaptive mode: a second scorer that learns how far to trust each piece of evidence."""
