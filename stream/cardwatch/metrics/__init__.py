"""What a running process tells Prometheus: `recorder` holds the figures and `server` serves them."""
