"""The public `NaiveBayes`."""
