"""`make bench-steps`: the overhead of a pod per step, compared with the stock chart and operator."""
