"""From tables to typed batches.

`rules` says how a value of each kind of field, and of each role, is read. Records are typed by it
in two ways: by row (`schema`), which is the definition, and by column (`columns`), which is fast
and leaves to the definition every row that it is unsure of. `encoder` combines the two.
"""
