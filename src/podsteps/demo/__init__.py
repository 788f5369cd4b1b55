"""Local mocks of external services. All of their data is synthetic."""
