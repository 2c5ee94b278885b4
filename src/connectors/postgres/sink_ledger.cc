#include "connectors/postgres/sink_ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "log/commons.h"

namespace tailrace::postgres {
namespace {

constexpr int ledger_format = 2;
constexpr std::array<std::string_view, 4> state_names{"copying", "staged", "consistent", "dropped"};
constexpr std::array<std::string_view, 5> chunks_names{"none", "some rows", "all rows", "replacing", "sweeping"};

// A new ledger is made in format 1 and migrated, so that there is one way to each format.
constexpr const char* format_1 = R"(
CREATE TABLE {0}.checkpoints (
  log_id text PRIMARY KEY, format int NOT NULL, source text NOT NULL,
  epoch text NOT NULL, next_offset bigint NOT NULL, position text NOT NULL);
CREATE TABLE {0}.tables (
  schema_name text, table_name text, log_id text NOT NULL, table_id bigint NOT NULL,
  state text NOT NULL, has_stage boolean NOT NULL, copied_rows bigint, created boolean NOT NULL,
  PRIMARY KEY (schema_name, table_name)))";

constexpr const char* format_2 = R"(
ALTER TABLE {0}.tables ADD chunks text NOT NULL DEFAULT 'none', ADD adopted boolean NOT NULL DEFAULT false,
  ADD first_copy boolean NOT NULL DEFAULT false, ADD definition bytea, ADD layout bytea;
CREATE TABLE {0}.table_notes (log_id text, table_id bigint, held_at bigint, note bytea, PRIMARY KEY (log_id, table_id));
CREATE TABLE {0}.parked (
  log_id text, id bigint, table_id bigint NOT NULL, op text NOT NULL, key text NOT NULL, reason text NOT NULL,
  parked_at timestamptz NOT NULL DEFAULT now(), lenient boolean NOT NULL, outdated boolean NOT NULL DEFAULT false,
  cells bytea NOT NULL, PRIMARY KEY (log_id, id)))";

constexpr const char* format_query = R"(
SELECT bool_or(relname = 'checkpoints' AND attname = 'next_offset'), bool_or(relname = 'tables' AND attname = 'layout'),
       count(*) > 0
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
WHERE nspname = $1 AND relname IN ('checkpoints', 'tables', 'table_notes', 'parked'))";

constexpr std::string_view checkpoint_fields = "format, log_id, ('x' || epoch)::bit(64)::bigint, next_offset, position";

std::string hex(Epoch epoch) { return fmt::format("{:016x}", std::to_underlying(epoch)); }

template <typename Id>
std::string digits(Id id) {
    return std::to_string(std::to_underlying(id));
}

void expect_format(int format) {
    if (format <= ledger_format) return;
    throw Error{ErrorKind::needs_person,
                fmt::format("the target's checkpoint has format {}, written by a newer tailrace", format),
                "Upgrade tailrace."};
}

template <typename Choice>
Choice named(std::span<const std::string_view> names, std::string_view name) {
    const auto found = std::ranges::find(names, name);
    check(found != names.end(), "the target's record of a table holds an unknown state");
    return static_cast<Choice>(found - names.begin());
}

Claim read_claim(Fields row) {
    expect_format(row.number<int>());
    Claim claim{{row.text(), row.text()}, TableId{row.number<std::uint64_t>()}};
    claim.state = named<Claim::State>(state_names, row.text());
    claim.has_stage = row.flag();
    if (const auto rows = row.nullable()) claim.copied_rows = parse_number<std::uint64_t>(*rows);
    claim.log = {row.text()};
    claim.source_identity = row.text();
    claim.created = row.flag();
    claim.chunks = named<Claim::Chunks>(chunks_names, row.text());
    claim.adopted = row.flag();
    claim.first_copy = row.flag();
    if (const auto schema = row.nullable()) claim.schema = decode_schema(from_bytea(*schema));
    if (const auto layout = row.nullable()) claim.layout = decode_layout(from_bytea(*layout));
    if (!claim.tenure().owns.empty()) claim.name = claim.schema->name;
    return claim;
}

Checkpoint checkpoint_in(Fields row) {
    expect_format(row.number<int>());
    return {{{row.text()}, static_cast<Epoch>(row.number<std::int64_t>()), Offset{row.number<std::uint64_t>()}},
            {row.text()}};
}

Error second_writer(const Feed& feed) {
    if (common_place(feed.folder)) return {ErrorKind::passing, "another worker has moved the target's checkpoint"};
    return {ErrorKind::needs_person,
            "the target's checkpoint was changed by another writer, or the target was restored under us",
            "Make sure that only one tailrace writes to these tables, then run the same command again."};
}

}  // namespace

std::vector<Parameter> texts(std::initializer_list<std::string_view> values) {
    std::vector<Parameter> parameters;
    for (const std::string_view value : values) parameters.emplace_back(Buffer{})->append(value);
    return parameters;
}

std::string from_bytea(std::string_view printed) {
    const auto nibble = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
    std::string bytes;
    bytes.reserve(printed.size() / 2);
    for (std::size_t at = 2; at + 1 < printed.size(); at += 2)
        bytes += static_cast<char>((nibble(printed[at]) * 16) + nibble(printed[at + 1]));
    return bytes;
}

int Ledger::format() {
    if (format_ == ledger_format) return format_;
    const Result found = connection_.query(format_query, {schema_});
    Fields fields = found.first();
    const bool ours = fields.flag();
    const bool migrated = fields.flag();
    if (!ours && fields.flag()) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("schema {} at the target has a table named checkpoints, tables, table_notes or parked "
                                "that is not tailrace's",
                                quote(schema_)),
                    "Give another schema with --state-schema."};
    }
    if (ours) format_ = migrated ? 2 : 1;
    return format_;
}

void Ledger::prepare(Definer& definer) {
    if (format() == ledger_format) return;
    connection_.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('tailrace.checkpoints'))");
    definer.make_schema(schema_);
    if (format() == 0) connection_.execute(fmt::format(format_1, quote(schema_)));
    if (format() == 1) migrate();
    connection_.execute("COMMIT");
}

void Ledger::migrate() {
    try {
        connection_.execute(fmt::format(format_2, quote(schema_)));
    } catch (const Error& error) {
        throw error.within("bringing the target's bookkeeping up to date, which takes its owner");
    }
    label({schema_, "checkpoints"}, "how far each log has been applied. Committed with the rows.");
    label({schema_, "tables"}, "the tables that tailrace writes to.");
    label({schema_, "table_notes"}, "where tables are paused, and what their source knew of them.");
    label({schema_, "parked"}, "the changes that this database refused. See `tailrace rejects`.");
    format_ = ledger_format;
}

void Ledger::label(const TableName& name, std::string_view purpose) {
    connection_.execute(fmt::format("COMMENT ON TABLE {} IS {}", quote(name),
                                    literal(std::string(bookkeeping_comment).append(purpose))));
}

Checkpoint Ledger::read_checkpoint() {
    connection_.query(fmt::format("INSERT INTO {} AS c VALUES ($1, $2, $3, $4, 0, '') ON CONFLICT (log_id) DO UPDATE "
                                  "SET format = excluded.format WHERE c.format < excluded.format",
                                  table("checkpoints")),
                      {feed_.log.hex, std::to_string(ledger_format), feed_.source_identity, hex(Epoch{})});
    const Result found = connection_.query(
        fmt::format("SELECT {} FROM {} WHERE log_id = $1 FOR UPDATE", checkpoint_fields, table("checkpoints")),
        {feed_.log.hex});
    if (found.empty()) throw second_writer(feed_);
    return checkpoint_in(found.first());
}

// The division makes the server itself fail the transaction, so COMMIT can follow without our waiting.
void Ledger::move_checkpoint(const Cursor& from, const Checkpoint& to) {
    connection_.send(
        fmt::format("WITH moved AS (UPDATE {} SET epoch = $4, next_offset = $5::text::bigint, position = $6 "
                    "WHERE log_id = $1 AND epoch = $2 AND next_offset = $3::text::bigint RETURNING 1) "
                    "SELECT 1 / count(*) FROM moved",
                    table("checkpoints")),
        texts({feed_.log.hex, hex(from.epoch), digits(from.offset), hex(to.cursor.epoch), digits(to.cursor.offset),
               to.position.encoded}),
        {.subject = "moving the checkpoint"});
}

void Ledger::expect_checkpoint(const Cursor& known) {
    const Result found = connection_.query(
        fmt::format("SELECT FROM {} WHERE log_id = $1 AND epoch = $2 AND next_offset = $3", table("checkpoints")),
        {feed_.log.hex, hex(known.epoch), digits(known.offset)});
    if (found.empty()) throw second_writer(feed_);
}

std::string Ledger::claims_query() {
    return fmt::format(
        "SELECT format, schema_name, table_name, table_id, state, has_stage, copied_rows, log_id, source, created, {} "
        "FROM {} LEFT JOIN {} USING (log_id)",
        format() == 1 ? "'none', false, false, NULL, NULL" : "chunks, adopted, first_copy, definition, layout",
        table("tables"), table("checkpoints"));
}

std::vector<Claim> Ledger::claims() {
    std::vector<Claim> claims;
    for (const Fields row : connection_.query(claims_query())) claims.push_back(read_claim(row));
    return claims;
}

std::optional<Claim> Ledger::claim_on(const TableName& name) {
    const Result found =
        connection_.query(claims_query() + " WHERE schema_name = $1 AND table_name = $2", {name.schema, name.table});
    return found.empty() ? std::nullopt : std::optional{read_claim(found.first())};
}

std::vector<Claim> Ledger::claims_on(const TableName& name) {
    std::vector<Claim> claims;
    for (const Fields row : connection_.query(
             claims_query() + " WHERE schema_name = $1 AND (table_name = $2 OR starts_with(table_name, $3))",
             {name.schema, name.table, share_prefix(name)}))
        claims.push_back(read_claim(row));
    return claims;
}

bool Ledger::is_claimed_otherwise(const TableName& name, const Tenure& tenure) {
    if (!tenure.owns.empty()) return claim_on(name).has_value();
    return !connection_
                .query(fmt::format("SELECT FROM {} WHERE schema_name = $1 AND starts_with(table_name, $2)",
                                   table("tables")),
                       {name.schema, share_prefix(name)})
                .empty();
}

void Ledger::store(const Claim& claim) {
    const auto flag = [](bool value) { return value ? "t" : "f"; };
    connection_.send(
        fmt::format("INSERT INTO {} VALUES ($1, $2, $3, $4::text::bigint, $5, $6::text::bool, nullif($7, '')::bigint, "
                    "$8::text::bool, $9, $10::text::bool, $11::text::bool, nullif($12::bytea, ''), $13) "
                    "ON CONFLICT (schema_name, table_name) DO UPDATE SET (schema_name, table_name, log_id, table_id, "
                    "state, has_stage, copied_rows, created, chunks, adopted, first_copy, definition, layout) = "
                    "ROW(excluded.*)",
                    table("tables")),
        texts({claim.name.schema, claim.entry().table, claim.log.hex, digits(claim.table),
               state_names[std::to_underlying(claim.state)], flag(claim.has_stage),
               claim.copied_rows ? std::to_string(*claim.copied_rows) : "", flag(claim.created),
               chunks_names[std::to_underlying(claim.chunks)], flag(claim.adopted), flag(claim.first_copy),
               claim.schema ? encode_schema(*claim.schema) : "", encode_layout(claim.layout)}));
}

void Ledger::count_copied(const TableName& name, std::size_t rows) {
    connection_.send(
        fmt::format(
            "UPDATE {} SET copied_rows = copied_rows + $3::text::bigint WHERE schema_name = $1 AND table_name = $2",
            table("tables")),
        texts({name.schema, name.table, std::to_string(rows)}));
}

void Ledger::release(const TableName& name) {
    connection_.query(fmt::format("DELETE FROM {} WHERE schema_name = $1 AND table_name = $2", table("tables")),
                      {name.schema, name.table});
}

void Ledger::hold(TableId id, std::optional<Offset> at) {
    connection_.send(fmt::format("INSERT INTO {} VALUES ($1, $2::text::bigint, nullif($3, '')::bigint) "
                                 "ON CONFLICT (log_id, table_id) DO UPDATE SET held_at = excluded.held_at",
                                 table("table_notes")),
                     texts({feed_.log.hex, digits(id), at ? digits(*at) : ""}));
}

void Ledger::remember(TableId id, const std::string& note) {
    connection_.send(fmt::format("INSERT INTO {} VALUES ($1, $2::text::bigint, NULL, $3) "
                                 "ON CONFLICT (log_id, table_id) DO UPDATE SET note = excluded.note",
                                 table("table_notes")),
                     texts({feed_.log.hex, digits(id), note}));
}

void Ledger::forget_notes(TableId id) {
    connection_.send(
        fmt::format("DELETE FROM {} WHERE log_id = $1 AND table_id = $2::text::bigint", table("table_notes")),
        texts({feed_.log.hex, digits(id)}));
}

std::map<TableId, SinkState::Table> Ledger::tables_of(const LogId& log) {
    std::map<TableId, SinkState::Table> tables;
    for (const Claim& claim : claims()) {
        if (claim.log != log || claim.state == Claim::State::dropped) continue;
        // Neither a staging table nor a sweep passes to another log.
        const bool sweeping = claim.chunks == Claim::Chunks::sweeping;
        const bool copied = log == feed_.log ? claim.is_copied() : claim.state == Claim::State::consistent && !sweeping;
        tables[claim.table] = {claim.name, copied, claim.chunks != Claim::Chunks::none && !sweeping, {}, claim.schema};
    }
    if (format() == 1) return tables;
    for (Fields row : connection_.query(
             fmt::format("SELECT table_id, held_at, note FROM {} WHERE log_id = $1", table("table_notes")),
             {log.hex})) {
        const TableId id{row.number<std::uint64_t>()};
        const std::optional<std::string> held_at = row.nullable();
        if (held_at) tables[id].held_at = Offset{parse_number<std::uint64_t>(*held_at).value_or(0)};
        if (tables.contains(id)) tables[id].note = from_bytea(row.text());
    }
    return tables;
}

std::optional<Checkpoint> Ledger::predecessor() {
    const Result found = connection_.query(
        fmt::format("SELECT {0} FROM {1} c WHERE source = $1 AND log_id <> $2 AND EXISTS "
                    "(SELECT FROM {2} t WHERE t.log_id = c.log_id) ORDER BY next_offset DESC, log_id LIMIT 1",
                    checkpoint_fields, table("checkpoints"), table("tables")),
        {feed_.source_identity, feed_.log.hex});
    return found.empty() ? std::nullopt : std::optional{checkpoint_in(found.first())};
}

// Whatever was under way in the old log ends with it, and a table that was paused lacks entries that are now lost.
void Ledger::take_over(const LogId& log) {
    connection_.query(fmt::format("DELETE FROM {} WHERE log_id = $1", table("checkpoints")), {log.hex});
    const std::map<TableId, SinkState::Table> ours = tables_of(feed_.log);
    const std::map<TableId, SinkState::Table> theirs = tables_of(log);
    for (Claim& claim : claims()) {
        if (claim.log != log || ours.contains(claim.table)) continue;
        drop_working_tables(claim);
        if (claim.state != Claim::State::dropped) {
            const SinkState::Table& was = theirs.at(claim.table);
            if (!was.copied || was.held_at) claim.state = Claim::State::copying;
            if (!was.note.empty()) remember(claim.table, was.note);
        }
        if (claim.has_stage && claim.copied_rows) claim.copied_rows = 0;
        claim.has_stage = false;
        claim.chunks = Claim::Chunks::none;
        claim.log = feed_.log;
        store(claim);
    }
    connection_.query(
        fmt::format(
            "UPDATE {0} SET log_id = $1, id = id + (SELECT coalesce(max(id), 0) FROM {0} WHERE log_id = $1) "
            "WHERE log_id = $2 AND table_id IN (SELECT table_id FROM {1} WHERE log_id = $1 AND state = 'consistent')",
            table("parked"), table("tables")),
        {feed_.log.hex, log.hex});
    forget(log);
}

void Ledger::forget(const LogId& log) {
    const auto delete_from = [&](std::string_view name) {
        connection_.query(fmt::format("DELETE FROM {} WHERE log_id = $1", table(name)), {log.hex});
    };
    delete_from("checkpoints");
    for (const Claim& claim : claims()) {
        if (claim.log == log) drop_working_tables(claim);
    }
    delete_from("tables");
    if (format() == 1) return;
    delete_from("table_notes");
    delete_from("parked");
    connection_.execute("DROP VIEW IF EXISTS " + quote(lineage_of(log)));
}

void Ledger::drop_working_tables(const Claim& claim) {
    if (claim.has_stage) connection_.execute("DROP TABLE IF EXISTS " + quote(stage_of(claim)));
    if (claim.records_keys()) connection_.execute("DROP TABLE IF EXISTS " + quote(written_keys_of(claim)));
}

TableName Ledger::stage_of(const Claim& claim) const {
    return {schema_, fmt::format("stage_{:.12}_{}", claim.log.hex, digits(claim.table))};
}

TableName Ledger::written_keys_of(const Claim& claim) const {
    return {schema_, fmt::format("keys_{:.12}_{}", claim.log.hex, digits(claim.table))};
}

TableName Ledger::lineage_of(const LogId& log) const { return {schema_, fmt::format("lineage_{:.12}", log.hex)}; }

}  // namespace tailrace::postgres
