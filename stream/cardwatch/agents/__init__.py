"""The Kafka runtime: the faust app, its three agents, and their recovery."""
