"""Runs the processes of a step. `base.Launcher` is the interface, and `factory` selects an implementation."""
