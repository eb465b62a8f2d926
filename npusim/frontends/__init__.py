"""The ways in. Each turns a user's call into a `Program`."""
