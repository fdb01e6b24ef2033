"""Teaching a model by correcting its proposals. Only `rounds` and `learner` need torch."""
