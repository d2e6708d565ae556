"""Where the line's results go."""
