"""The read-only checks of `podsteps doctor`."""
