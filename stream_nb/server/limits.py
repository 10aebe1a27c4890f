"""How much a request may ask for, and how much may be under way at once."""

MAX_HEADER_BYTES = 64 << 10
MAX_BODY_BYTES = 16 << 20
MAX_RECORDS = 10_000
MAX_PROBABILITIES = 2_000_000  # in an answer: records times classes
MAX_EXPLAINED_BYTES = 256 << 10  # an explanation scores each token alone
MAX_EXPLAINED_RECORDS = 1000
HEADER_SECONDS = 10.0
BODY_SECONDS = 30.0
UNREAD_SECONDS = 30.0  # in which a client takes none of its answer

MAX_REQUESTS = 256
MAX_HELD_BYTES = 64 << 20  # in the bodies of those requests
MAX_CONNECTIONS = 768  # of the usual 1,024 descriptors, so that a snapshot can still open its files
