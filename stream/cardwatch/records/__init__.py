"""What comes in and what goes out: transactions, labels, profiles, controls and alerts."""
