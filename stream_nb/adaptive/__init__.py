"""The adaptive mode: an online logistic regression on top of the Naive Bayes model."""
