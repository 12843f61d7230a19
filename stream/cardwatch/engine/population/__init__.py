"""The parts of the learner: what is known of all customers together."""
