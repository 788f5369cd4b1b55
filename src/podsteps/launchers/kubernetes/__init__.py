"""Runs a step as a pod: builds its spec, watches it, reads its log and diagnoses its failure."""
