"""The charts that the report and the live page share."""
