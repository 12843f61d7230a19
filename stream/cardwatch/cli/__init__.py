"""The commands. Each imports its heavy libraries inside its function, to keep `--help` quick."""
