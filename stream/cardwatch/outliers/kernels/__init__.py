"""The compiled loops that the estimators and the engine share."""
