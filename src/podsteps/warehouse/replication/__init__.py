"""Replication: after each run, a schema of the warehouse equals a source database.

`replicating` runs the transaction, `selection` chooses and names the tables and columns, and `job` has one
table's phases. `readers` provide the source's rows and their `checksums`, which `state` stores. `structure`
alters a copy to match its source, and `changes` writes the rows that differ.
"""
