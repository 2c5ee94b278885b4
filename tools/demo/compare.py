"""Compares two databases without tailrace's help."""

from collections.abc import Iterable

import psycopg
from psycopg import sql


def report(source: psycopg.Connection, target: psycopg.Connection, tables: Iterable[str]) -> bool:
    """Prints a line for each table, and returns whether all are the same in every row and column."""
    print(f"{'table':<14}{'source rows':>12}{'target rows':>14}")
    all_equal = True
    for table in tables:
        expected, found = _rows(source, table), _rows(target, table)
        equal = expected == found
        print(f"{table:<14}{len(expected):>12,}{len(found):>14,}   {'identical' if equal else 'DIFFERENT'}")
        all_equal &= equal
    return all_equal


def _rows(database: psycopg.Connection, table: str) -> list[str]:
    query = sql.SQL("SELECT t::text FROM {} t").format(sql.Identifier(table))
    return sorted(row for (row,) in database.execute(query))
