"""The benchmarks' row: about 200 bytes of mixed types, with text that compresses no better than random hex."""

TRANSACTION_ROWS = 10_000


def create_table(table: str) -> str:
    return (
        f"CREATE TABLE {table} (id bigint PRIMARY KEY, account integer, quantity integer, price numeric(12, 2),"
        " created timestamptz, active boolean, name text, note text)"
    )


def insert(table: str, first: int, last: int) -> str:
    """Inserts ids `first` to `last`, both included."""
    return insert_from(table, f"generate_series({first}::bigint, {last})")


def insert_from(table: str, ids: str) -> str:
    """Inserts a row for each bigint that the SQL function call `ids` yields."""
    return (
        f"INSERT INTO {table} SELECT n, n * 7919 % 100000, n % 100, n * 104729 % 10000000 / 100.0,"
        " timestamptz '2026-01-01' + n * interval '1.000123 s', n % 3 = 0,"
        f" md5(n::text), encode(sha512(int8send(n)), 'hex') FROM {ids} n"
    )


def update(table: str, first: int | str, last: int | str) -> str:
    return f"UPDATE {table} SET quantity = quantity + 1, price = price + 0.25 WHERE id BETWEEN {first} AND {last}"
