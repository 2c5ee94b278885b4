"""Tables of many shapes, with random writes to them and random changes to their definitions.

Statements are made from what the catalog says at the time, so there is no model for a crash to leave behind. A table's
first column is a number, and its second follows from the first. Either or both may be its key.
"""

import itertools
import random
from dataclasses import dataclass

from tests.support.postgres import Session

IDS = 2000
IDS_PER_PARTITION = 500
MOST_TABLES = 9
MOST_COLUMNS = 10

# For each type: a constant, and a value made of the integer {n}. One text in fifteen is stored out of line.
TYPES = {
    "integer": ("7", "{n}"),
    "bigint": ("-8", "{n} * 4294967296"),
    "numeric(12,2)": ("9.5", "{n} / 7.0"),
    "double precision": ("'NaN'", "{n} / 3.0"),
    "boolean": ("true", "{n} % 2 = 0"),
    "text": ("'it''s'", "CASE WHEN {n} % 15 = 0 THEN big(100) ELSE {n} || E'\\t\\\\é' END"),
    "character varying(40)": ("''", "md5({n}::text)"),
    "bytea": ("'\\x00'", "int8send({n})"),
    "timestamp with time zone": ("'infinity'", "to_timestamp({n} * 1000.5)"),
    "jsonb": ("'null'", "jsonb_build_object('n', {n})"),
    "integer[]": ("'{}'", "ARRAY[{n}, NULL]"),
    "mood": ("enum_first(NULL::mood)", "(enum_range(NULL::mood))[1 + {n} % cardinality(enum_range(NULL::mood))]"),
}
# The types that a column can take and keep its values.
WIDER = {"integer": "bigint", "character varying(40)": "text", "bigint": "text", "mood": "text"}

CATALOG = """
    SELECT relname, relkind = 'p', relreplident <> 'f', attname, format_type(atttypid, atttypmod)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relname ~ '^t\\d+$' AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY c.oid, attnum
"""


@dataclass(frozen=True)
class Table:
    name: str
    partitioned: bool
    keyed: bool
    columns: dict[str, str]

    @property
    def id(self) -> str:
        return next(iter(self.columns))

    @property
    def code(self) -> str:
        return list(self.columns)[1]

    @property
    def others(self) -> list[str]:
        return list(self.columns)[2:]

    def code_of(self, number: str) -> str:
        return f"md5(({number})::text)::{self.columns[self.code]}"

    def insert(self, first: int, last: int, salt: int, into: str | None = None) -> str:
        values = ["n", self.code_of("n"), *(value(self.columns[name], f"n + {salt}") for name in self.others)]
        return (
            f"INSERT INTO {into or self.name} ({', '.join(self.columns)}) SELECT {', '.join(values)} "
            f"FROM generate_series({first}, {last}) n ON CONFLICT DO NOTHING"
        )


def value(type_name: str, number: str) -> str:
    number = f"({number})::int"
    return f"(CASE WHEN {number} % 11 > 0 THEN {TYPES[type_name][1].format(n=number)} END)::{type_name}"


def read_tables(session: Session) -> list[Table]:
    tables: dict[str, Table] = {}
    for name, partitioned, keyed, column, type_name in session.connection.execute(CATALOG):
        tables.setdefault(name, Table(name, partitioned, keyed, {})).columns[column] = type_name
    return list(tables.values())


def write(table: Table, chance: random.Random) -> str:
    """One statement. It may break a key or miss every partition, and is then refused."""
    first = chance.randrange(chance.choice([30, IDS]))
    last = min(first + chance.choices([0, 5, 100], weights=[70, 27, 3])[0], IDS - 1)
    rows, salt = f"WHERE {table.id} BETWEEN {first} AND {last}", chance.randrange(1_000_000)
    column, new_id = chance.choice(table.others), chance.randrange(IDS)
    taken = f"SELECT FROM {table.name} WHERE {table.id} = {new_id}"
    statements = {
        table.insert(first, last, salt): 25,
        f"UPDATE {table.name} SET {column} = {value(table.columns[column], f'{table.id} + {salt}')} {rows}": 35,
        f"DELETE FROM {table.name} {rows}": 15 if table.keyed else 30,
        f"UPDATE {table.name} SET {table.id} = {new_id}, {table.code} = {table.code_of(str(new_id))} "
        f"WHERE {table.id} = {first} AND NOT EXISTS ({taken})": 25,
    }
    return chance.choices(list(statements), weights=list(statements.values()))[0]


class Migrations:
    """Each method in KINDS returns the SQL of one change. Statements in one string are one transaction."""

    KINDS = (
        "add_column",
        "add_column_with_constant",
        "add_column_with_volatile_default",
        "drop_column",
        "rename_column",
        "widen_column",
        "retype_column",
        "rename_table",
        "new_table",
        "add_label",
        "rename_label",
        "change_key",
        "attach_partition",
        "detach_partition",
        "truncate",
    )

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._numbers = itertools.count(1)

    def first_tables(self) -> list[str]:
        shapes = [("text", "id"), ("uuid", "code"), ("text", "code, id"), ("text", None)]
        tables = [self._create(code_type, key) for code_type, key in shapes]
        return ["CREATE TYPE mood AS ENUM ('calm', 'glad')", *tables, self._create("uuid", "id", partitioned=True)]

    def add_column(self, session: Session) -> str:
        return self._add(session, self._type(), "")

    def add_column_with_constant(self, session: Session) -> str:
        type_name = self._type()
        return self._add(session, type_name, f"DEFAULT {TYPES[type_name][0]}")

    def add_column_with_volatile_default(self, session: Session) -> str:
        return self._add(session, "integer", "DEFAULT (random() * 1000)::int")

    def drop_column(self, session: Session) -> str:
        table = self._table(session)
        column = self._chance.choice(table.others)
        # Half the time another takes its name, which the stream cannot tell from no change at all.
        again = len(table.others) == 1 or self._chance.random() < 0.5
        return f"ALTER TABLE {table.name} DROP {column}" + (f", ADD {column} {table.columns[column]}" if again else "")

    def rename_column(self, session: Session) -> str:
        table = self._table(session)
        return f"ALTER TABLE {table.name} RENAME {self._chance.choice(list(table.columns))} TO {self._name('c')}"

    def widen_column(self, session: Session) -> str:
        choices = [
            f"ALTER TABLE {table.name} ALTER {name} DROP DEFAULT, ALTER {name} TYPE {WIDER[type_name]}"
            for table in read_tables(session)
            for name, type_name in table.columns.items()
            if type_name in WIDER and (name != table.id or (type_name == "integer" and not table.partitioned))
        ]
        return self._chance.choice(choices) if choices else self.retype_column(session)

    def retype_column(self, session: Session) -> str:
        table, type_name = self._table(session), self._type()
        column = self._chance.choice(table.others)
        return (
            f"ALTER TABLE {table.name} ALTER {column} DROP DEFAULT, "
            f"ALTER {column} TYPE {type_name} USING {value(type_name, table.id)}"
        )

    def rename_table(self, session: Session) -> str:
        return f"ALTER TABLE {self._table(session).name} RENAME TO {self._name('t')}"

    def new_table(self, session: Session) -> str:
        key = self._chance.choice(["id", "code", "code, id", None])
        return self._make_room(session) + self._create(self._chance.choice(["text", "uuid"]), key)

    def add_label(self, _session: Session) -> str:
        return f"ALTER TYPE mood ADD VALUE '{self._name('m')}'"

    def rename_label(self, session: Session) -> str:
        label = self._chance.choice(session.run("SELECT unnest(enum_range(NULL::mood))"))
        return f"ALTER TYPE mood RENAME VALUE '{label}' TO '{self._name('m')}'"

    def change_key(self, session: Session) -> str:
        keyed = [table for table in read_tables(session) if table.keyed]
        table = self._chance.choice(keyed)
        keys = [table.id, f"{table.code}, {table.id}", *([] if table.partitioned else [table.code])]
        (old,) = session.run(
            f"SELECT conname FROM pg_constraint WHERE conrelid = '{table.name}'::regclass AND contype = 'p'"
        )
        return f"ALTER TABLE {table.name} DROP CONSTRAINT {old}, ADD PRIMARY KEY ({self._chance.choice(keys)})"

    def attach_partition(self, session: Session) -> str:
        root, partitions = self._partitions(session)
        free = [first for first in range(0, IDS, IDS_PER_PARTITION) if first not in partitions]
        if not free:
            return self.detach_partition(session)
        first, name = self._chance.choice(free), self._name("p")
        return (
            f"CREATE TABLE {name} (LIKE {root.name} INCLUDING ALL); "
            f"{root.insert(first, first + IDS_PER_PARTITION // 2, 0, into=name)}; "
            f"ALTER TABLE {root.name} ATTACH PARTITION {name} "
            f"FOR VALUES FROM ({first}) TO ({first + IDS_PER_PARTITION})"
        )

    def detach_partition(self, session: Session) -> str:
        root, partitions = self._partitions(session)
        if len(partitions) == 1:
            return self.attach_partition(session)
        name = self._chance.choice(list(partitions.values()))
        fate = self._chance.choice([f"DROP TABLE {name}", f"ALTER TABLE {name} RENAME TO {self._name('t')}"])
        return f"{self._make_room(session)}ALTER TABLE {root.name} DETACH PARTITION {name}; {fate}"

    def truncate(self, session: Session) -> str:
        table = self._table(session)
        if table.partitioned and self._chance.random() < 0.5:
            return f"TRUNCATE {self._chance.choice(list(self._partitions(session)[1].values()))}"
        return f"TRUNCATE {table.name}" + ("" if table.partitioned else f"; {table.insert(0, IDS // 2, 0)}")

    def _create(self, code_type: str, key: str | None, partitioned: bool = False) -> str:
        columns = {"id": "integer", "code": code_type, "body": "text", self._name("c"): "mood"}
        table = Table(self._name("t"), partitioned, bool(key), columns | {self._name("c"): self._type()})
        parts = [f"{name} {type_name}" for name, type_name in table.columns.items()]
        parts += [f"PRIMARY KEY ({key})"] if key else []
        statements = [f"CREATE TABLE {table.name} ({', '.join(parts)})" + " PARTITION BY RANGE (id)" * partitioned]
        if not key:
            statements.append(f"ALTER TABLE {table.name} REPLICA IDENTITY FULL")
        filled = IDS - IDS_PER_PARTITION
        for first in range(0, filled if partitioned else 0, IDS_PER_PARTITION):
            bounds = f"FROM ({first}) TO ({first + IDS_PER_PARTITION})"
            statements.append(f"CREATE TABLE {self._name('p')} PARTITION OF {table.name} FOR VALUES {bounds}")
        return "; ".join([*statements, table.insert(0, filled - 1, 0)])

    def _add(self, session: Session, type_name: str, default: str) -> str:
        table = self._table(session)
        room = f"DROP {table.others[-1]}, " if len(table.columns) >= MOST_COLUMNS else ""
        return f"ALTER TABLE {table.name} {room}ADD {self._name('c')} {type_name} {default}"

    def _make_room(self, session: Session) -> str:
        plain = [table.name for table in read_tables(session) if not table.partitioned]
        return f"DROP TABLE {self._chance.choice(plain)}; " if len(plain) + 1 >= MOST_TABLES else ""

    def _partitions(self, session: Session) -> tuple[Table, dict[int, str]]:
        """The one partitioned table, and its partitions by their first id."""
        (root,) = (table for table in read_tables(session) if table.partitioned)
        bounds = "substring(pg_get_expr(relpartbound, oid) FROM '\\d+')::int"
        query = f"SELECT {bounds}, relname FROM pg_class WHERE relispartition AND relname ~ '^p\\d+$' ORDER BY 1"
        return root, dict(session.connection.execute(query).fetchall())

    def _table(self, session: Session) -> Table:
        return self._chance.choice(read_tables(session))

    def _type(self) -> str:
        return self._chance.choice(list(TYPES))

    def _name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"
