"""The text formats of values, and lossless conversions between types.

A conversion takes an entire array, and raises ValueError if any value would change. The caller puts the
location and the value before the error's message.
"""
