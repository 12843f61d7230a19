"""Global, contextual and collective outliers among customer profiles. `run.audit` is the way in."""
