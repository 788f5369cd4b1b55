"""SQL for a 64-bit hash of a row, which any change of a value changes.

Most of PostgreSQL's hash functions are unfit. They ignore a numeric's sign, call `1 day` and `24 hours`
equal, and fold a bigint or a timestamp to 32 bits. Hashing a row's text or binary form is twice as slow.
"""

from collections.abc import Sequence

from podsteps.sources.sql.adapter import SourceColumn

# `number` distinguishes the columns. A seed has 64 bits, so an integer is passed as the seed.
INTEGER_HASH = "hashint4extended({number}, {value})"
TEXT_HASH = 'hashtextextended({value} collate "C", {number})'  # Another collation may ignore case.
HASHES = {
    **dict.fromkeys(("smallint", "integer", "bigint"), INTEGER_HASH),
    **dict.fromkeys(("text", "character varying", "character"), TEXT_HASH),
    "boolean": "hashint4extended({number}, {value}::integer)",
    "uuid": "uuid_hash_extended({value}, {number})",
}
# The binary form of any other value is hashed. For these types it is faster than through a record.
SERIALIZERS = {
    "bytea": "{value}",
    "date": "date_send({value})",
    "double precision": "float8send({value})",
    "numeric": "numeric_send({value})",
    "timestamp": "timestamp_send({value})",
    "timestamptz": "timestamptz_send({value})",
}
RECORD_SERIALIZER = "record_send(row({value}))"


def format_row_hash(columns: Sequence[SourceColumn]) -> str:
    hashes, binary_forms = [], []
    for number, column in enumerate(columns, 1):
        type_name = column.type if column.type.endswith("[]") else column.type.partition("(")[0]
        if template := HASHES.get(type_name):
            hashes.append(f"coalesce({template.format(value=column.detail, number=number)}, 0)")
        else:
            binary_forms.append(SERIALIZERS.get(type_name, RECORD_SERIALIZER).format(value=column.detail))
    if binary_forms:
        hashes.append(f"hash_record_extended(row({', '.join(binary_forms)}), 0)")
    # Mixed once more, or else a sum over rows could miss two that swap a value.
    return INTEGER_HASH.format(number=0, value=" # ".join(hashes))
