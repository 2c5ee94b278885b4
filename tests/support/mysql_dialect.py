"""As much of Postgres's SQL as the shared tests use and MySQL has words for."""

import re

from tests.support.dialect import Translation
from tests.support.pipeline import Session

STANDARD_SQL = """
    SET sql_mode = 'STRICT_ALL_TABLES,ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO',
        /*!80000 cte_max_recursion_depth */ /*M! max_recursive_iterations */ = 1000000
"""
COLUMNS = """
    SELECT concat('`', column_name, '`') FROM information_schema.columns
    WHERE table_schema = database() AND CAST(table_name AS BINARY) = '{}' ORDER BY ordinal_position
"""
CHILDREN = """
    SELECT table_name FROM information_schema.referential_constraints
    WHERE constraint_schema = database() AND referenced_table_name = '{}'
"""
TYPES = {
    "serial": "int AUTO_INCREMENT",
    "int2": "smallint",
    "int4": "int",
    "int8": "bigint",
    "float4": "float",
    "float8": "double",
    "numeric": "decimal(30,10)",
    "timestamp": "datetime(6)",
    "timestamptz": "timestamp(6)",
    "bytea": "longblob",
    "jsonb": "json",
    "uuid": "char(36)",
}


def _text_column(column: re.Match[str]) -> str:
    """A TEXT can be no key, and has no default."""
    in_a_key = re.search(rf"KEY \([^)]*\b{column[1]}\b", column.string)
    short = in_a_key or re.search("KEY|UNIQUE|DEFAULT|NOT NULL", column[2])
    return f"{column[1]} {'varchar(255)' if short else 'longtext'}{column[2]}"


def _series(call: re.Match[str]) -> str:
    numbers = f"SELECT {call[1]} UNION ALL SELECT v + 1 FROM s WHERE v < {call[2]}"
    return f"(WITH RECURSIVE s (v) AS ({numbers}) SELECT v AS {call[3]} FROM s) {call[3]}"


class MysqlDialect(Translation):
    # DDL would end a transaction that BEGIN had opened, and leave each later statement by itself.
    begin = "SET autocommit = 0"
    commit = "SET autocommit = 1"
    rules = (
        # Every old row is whole.
        (r"^ALTER TABLE \w+ REPLICA IDENTITY FULL$", ""),
        # Tables.
        (r"\(LIKE (\w+) INCLUDING ALL\)", r"LIKE \1"),
        (r"\(LIKE (\w+)\)", r"AS SELECT * FROM \1 LIMIT 0"),
        (r"(\w+)( int(?: NOT NULL| PRIMARY KEY)?) (REFERENCES)", r"\1\2, FOREIGN KEY (\1) \3"),
        (r"REFERENCES (\w+)( DEFERRABLE)?", r"REFERENCES \1 (id)"),
        (r"(?<!ADD) (CONSTRAINT \w+ CHECK)", r", \1"),
        (r"RENAME (\w+) TO", r"RENAME COLUMN \1 TO"),
        (r"(\w+) SET SCHEMA (\w+)", r"\1 RENAME TO \2.\1"),
        (r"ALTER (\w+) TYPE", r"MODIFY \1"),
        (r"DROP CONSTRAINT \w+_pkey", "DROP PRIMARY KEY"),
        (r"^CREATE INDEX ON (\w+)", r"ALTER TABLE \1 ADD INDEX"),
        (r"^(VACUUM FULL|REINDEX TABLE( CONCURRENTLY)?) ", "OPTIMIZE TABLE "),
        (r"^ANALYZE ", "ANALYZE TABLE "),
        (r"\btailrace\.tables\b", "tailrace_tables"),
        (r"\blines\b", "`lines`"),
        # Types. The one default that differs by row, and that MySQL lets a new column have, is a counter.
        (r"float8 DEFAULT random\(\)", "int AUTO_INCREMENT UNIQUE"),
        (r"GENERATED ALWAYS AS IDENTITY", "AUTO_INCREMENT UNIQUE"),
        (r"(\w+)::text", r"CAST(\1 AS CHAR)"),
        (r"::bytea", ""),
        (r'("[^"]+"|\w+) text\b([^,)]*)', _text_column),
        (rf"(?<= )({'|'.join(TYPES)})\b(?!\()", lambda name: TYPES[name[1]]),
        (r"timestamptz\(", "timestamp("),
        # Queries.
        (r"(^|\(|^INSERT INTO \w+ )TABLE ", r"\1SELECT * FROM "),
        (r"SELECT (generate_series\([^)]*\))( AS \w+)?$", r"SELECT n\2 FROM \1 n"),
        (r"generate_series\((-?\d+), (\d+)\) (\w+)", _series),
        (r"big\((\d*)\)", lambda call: f"repeat(md5(random()), {call[1] or 200})"),
        (r"md5\(([^()]*(?:\([^()]*\))?)\)", r"left(sha2(\1, 256), 32)"),
        (r"random\(\)", "rand()"),
        (r"ON CONFLICT \(\w+\) DO UPDATE SET", "ON DUPLICATE KEY UPDATE"),
        (r"excluded\.(\w+)", r"VALUES(\1)"),
        (r"DEFAULT VALUES", "VALUES ()"),
        (r"string_agg\((.*), ('\d+') (ORDER BY \w+)\)", r"group_concat(\1 \3 SEPARATOR \2)"),
        (r"to_regclass\(('\d+')\)", r"(SELECT min(tablename) FROM pg_tables WHERE tablename = \1)"),
        (
            r"to_regnamespace\(('\d+')\)",
            r"(SELECT schema_name FROM information_schema.schemata WHERE schema_name = \1)",
        ),
        (r" WHERE schemaname = '\d+'", ""),
        (
            r"pg_tables",
            "(SELECT table_name tablename FROM information_schema.tables WHERE table_schema = database()"
            " AND instr(table_name, 'tailrace') = 0) listed",
        ),
        # Transactions.
        (r"^SET CONSTRAINTS ALL DEFERRED$", "SET foreign_key_checks = 0"),
        (r"^LOCK (?:TABLE )?(\w+).*", r"LOCK TABLES \1 WRITE"),
        (r"^COMMIT$", "COMMIT; UNLOCK TABLES"),
    )

    def run(self, session: Session, sql: str) -> list[str]:
        session.run(STANDARD_SQL)
        return super().run(session, sql)

    def rewrite(self, session: Session, statement: str) -> str:
        if cascade := re.fullmatch(r"TRUNCATE (\w+)(?: RESTART IDENTITY)? CASCADE", statement):
            tables = [cascade[1]]
            for table in tables:
                tables += session.run(CHILDREN.format(table))
            # Each commits by itself, and a target's foreign keys would refuse a state with orphans.
            truncates = "".join(f"TRUNCATE `{table}`; " for table in reversed(tables))
            return f"SET foreign_key_checks = 0; {truncates}SET foreign_key_checks = 1"
        return super().rewrite(session, statement)

    def columns(self, session: Session, table: str) -> list[str]:
        return session.run(COLUMNS.format(table))

    def make_schema(self, session: Session, schema: str) -> None:
        # As in Postgres, texts are then equal only if their bytes are.
        if not session.run("SHOW CREATE DATABASE mirror")[0].count("_bin"):
            session.run("ALTER DATABASE mirror COLLATE /*!80000 utf8mb4_0900_bin */ /*M! utf8mb4_nopad_bin */")

    def database_options(self, options: str) -> str:
        return options.replace("ENCODING", "CHARACTER SET").replace("UTF8", "utf8mb4")
