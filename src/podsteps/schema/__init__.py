"""Column types: their model, their inference from values, conversion between them, and column names.

A source yields a `model.Schema` and Arrow batches. `column.ColumnConverter` infers one column's type from
its values, and converts them.
"""
