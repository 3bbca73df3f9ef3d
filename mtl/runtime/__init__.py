"""Where tasks run, and how much memory each may use."""
