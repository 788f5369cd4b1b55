"""Times replication against other tools."""
