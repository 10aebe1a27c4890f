"""Kafka as a source and as a transactional sink.

In:  source ─▶ reader ─▶ partition_queue ─▶ decoding
     decoding ─▶ connect, or schema_registry ─▶ avro, protobuf; each ─▶ logical_types
Out: sink ─▶ sender ─▶ transactions (─▶ batching)

Both reach the cluster through the protocol in `client`, which `clients` implements on each library.
"""
