"""A cluster at one moment, read live or from a file, for the commands that need no operator."""
