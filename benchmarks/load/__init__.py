"""Times the loader and comparable tools. Run it as `python -m benchmarks.load`."""
