"""The HTTP API, and the live page that is built on it.

A request goes through `protocol` and `middleware` to `routes`, which ask one of the `backends`.
/predict goes on to the `predictor`. /learn goes on to the `http_source`, which writes it to the
`journal` and delivers it to the pipeline. `http_server` runs all this in a thread.
"""
