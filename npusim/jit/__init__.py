"""What the Python kernel languages share: `@jit`, run-time scalars and loops, and finding the user's line."""
