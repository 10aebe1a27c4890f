"""Late labels: a stage before the model that scores an event now and has it learned later."""
