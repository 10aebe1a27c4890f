"""Kafka as a source and as a transactional sink.

In:  source ─▶ reader ─▶ partition_queue ─▶ decoding (─▶ schema_registry)
Out: sink ─▶ sender ─▶ transactions

Both reach the cluster through the protocol in `client`, which `clients` implements on each library.
"""
