"""The formats of text. Each cuts whole records off the front of some UTF-8 bytes."""
