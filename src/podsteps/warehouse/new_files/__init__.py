"""The option `new_files`, which loads each file once.

`selection` compares a listing with the table's `file_records`, and reads the candidates through `contents`.
`publishing` has the checks and the writes that run in the load's transaction.
"""
