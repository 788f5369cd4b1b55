"""Access to the Kubernetes API, shared by the launcher, the commands and maintenance."""
