"""Learning a projection from labels and pins: what the stages, the estimator and `compare` share."""
