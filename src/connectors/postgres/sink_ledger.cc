#include "connectors/postgres/sink_ledger.h"

#include <fmt/format.h>

#include <array>

#include "connectors/postgres/connection.h"

namespace tailrace::postgres {
namespace {

constexpr int ledger_format = 1;
constexpr std::array<std::string_view, 3> state_names{"copying", "staged", "consistent"};

constexpr const char* create_tables = R"(
CREATE TABLE tailrace.checkpoints (
  log_id text PRIMARY KEY, format int NOT NULL, source text NOT NULL,
  epoch text NOT NULL, next_offset bigint NOT NULL, position text NOT NULL);
CREATE TABLE tailrace.tables (
  schema_name text, table_name text, log_id text NOT NULL, table_id bigint NOT NULL,
  state text NOT NULL, has_stage boolean NOT NULL, copied_rows bigint, created boolean NOT NULL,
  PRIMARY KEY (schema_name, table_name));
COMMENT ON TABLE tailrace.checkpoints IS 'How far each tailrace log has been applied. Committed with the rows.';
COMMENT ON TABLE tailrace.tables IS 'The tables that tailrace writes to.')";

constexpr std::string_view claims_query =
    "SELECT schema_name, table_name, table_id, state, has_stage, copied_rows, log_id, source, created, format "
    "FROM tailrace.tables LEFT JOIN tailrace.checkpoints USING (log_id)";

std::string hex(Epoch epoch) { return fmt::format("{:016x}", std::to_underlying(epoch)); }

void expect_format(int format) {
    if (format <= ledger_format) return;
    throw Error{ErrorKind::needs_person,
                fmt::format("the target's checkpoint has format {}, written by a newer tailrace", format),
                "Upgrade tailrace."};
}

Claim read_claim(Fields row) {
    Claim claim{{row.text(), row.text()}, TableId{row.number<std::uint64_t>()}};
    const auto* state = std::ranges::find(state_names, row.text());
    claim.has_stage = row.flag();
    if (const auto rows = row.nullable()) claim.copied_rows = parse_number<std::uint64_t>(*rows);
    claim.log = {row.text()};
    claim.source_identity = row.text();
    claim.created = row.flag();
    expect_format(row.number<int>());
    check(state != state_names.end(), "tailrace.tables holds an unknown state");
    claim.state = static_cast<Claim::State>(state - state_names.begin());
    return claim;
}

std::vector<Parameter> texts(std::initializer_list<std::string_view> values) {
    std::vector<Parameter> parameters;
    for (const std::string_view value : values) parameters.emplace_back(Buffer{})->append(value);
    return parameters;
}

Error second_writer() {
    return {ErrorKind::needs_person,
            "the target's checkpoint was changed by another writer, or the target was restored under us",
            "Make sure that only one tailrace writes to these tables, then run the same command again."};
}

}  // namespace

bool Ledger::exists() {
    return !connection_
                .query(
                    "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
                    "WHERE nspname = 'tailrace' AND relname = 'checkpoints'")
                .empty();
}

void Ledger::create(Definer& definer) {
    if (exists()) return;
    connection_.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('tailrace.checkpoints'))");
    definer.make_schema(std::string(bookkeeping_schema));
    if (!exists()) connection_.execute(create_tables);
    connection_.execute("COMMIT");
}

Checkpoint Ledger::read_checkpoint() {
    connection_.query("INSERT INTO tailrace.checkpoints VALUES ($1, $2, $3, $4, 0, '') ON CONFLICT DO NOTHING",
                      {feed_.log.hex, std::to_string(ledger_format), feed_.source_identity, hex(Epoch{})});
    const Result found = connection_.query(
        "SELECT format, ('x' || epoch)::bit(64)::bigint, next_offset, position FROM tailrace.checkpoints WHERE log_id "
        "= $1 FOR UPDATE",
        {feed_.log.hex});
    if (found.empty()) throw second_writer();
    Fields fields = found.first();
    expect_format(fields.number<int>());
    return {{feed_.log, static_cast<Epoch>(fields.number<std::int64_t>()), Offset{fields.number<std::uint64_t>()}},
            {fields.text()}};
}

// The division makes the server itself fail the transaction, so COMMIT can follow without our waiting.
void Ledger::move_checkpoint(const Cursor& from, const Checkpoint& to) {
    const auto number = [](Offset offset) { return std::to_string(std::to_underlying(offset)); };
    connection_.send(
        "WITH moved AS (UPDATE tailrace.checkpoints SET epoch = $4, next_offset = $5::text::bigint, position = $6 "
        "WHERE log_id = $1 AND epoch = $2 AND next_offset = $3::text::bigint RETURNING 1) "
        "SELECT 1 / count(*) FROM moved",
        texts({feed_.log.hex, hex(from.epoch), number(from.offset), hex(to.cursor.epoch), number(to.cursor.offset),
               to.position.encoded}),
        {.subject = "moving the checkpoint"});
}

void Ledger::expect_checkpoint(const Cursor& known) {
    const Result found =
        connection_.query("SELECT FROM tailrace.checkpoints WHERE log_id = $1 AND epoch = $2 AND next_offset = $3",
                          {feed_.log.hex, hex(known.epoch), std::to_string(std::to_underlying(known.offset))});
    if (found.empty()) throw second_writer();
}

std::vector<Claim> Ledger::claims() {
    std::vector<Claim> claims;
    for (const Fields row : connection_.query(std::string(claims_query))) claims.push_back(read_claim(row));
    return claims;
}

std::optional<Claim> Ledger::claim_on(const TableName& name) {
    const Result found = connection_.query(fmt::format("{} WHERE schema_name = $1 AND table_name = $2", claims_query),
                                           {name.schema, name.table});
    return found.empty() ? std::nullopt : std::optional{read_claim(found.first())};
}

void Ledger::store(const Claim& claim) {
    connection_.query(
        "INSERT INTO tailrace.tables AS t VALUES ($1, $2, $3, $4, $5, $6, nullif($7, '')::bigint, $8) "
        "ON CONFLICT (schema_name, table_name) DO UPDATE SET (log_id, table_id, state, has_stage, copied_rows, "
        "created) = "
        "(excluded.log_id, excluded.table_id, excluded.state, excluded.has_stage, excluded.copied_rows, "
        "excluded.created)",
        {claim.name.schema, claim.name.table, claim.log.hex, std::to_string(std::to_underlying(claim.table)),
         std::string(state_names[std::to_underlying(claim.state)]), claim.has_stage ? "t" : "f",
         claim.copied_rows ? std::to_string(*claim.copied_rows) : "", claim.created ? "t" : "f"});
}

void Ledger::count_copied(const TableName& name, std::size_t rows) {
    connection_.send(
        "UPDATE tailrace.tables SET copied_rows = copied_rows + $3::text::bigint WHERE schema_name = $1 AND table_name "
        "= $2",
        texts({name.schema, name.table, std::to_string(rows)}));
}

void Ledger::release(const TableName& name) {
    connection_.query("DELETE FROM tailrace.tables WHERE schema_name = $1 AND table_name = $2",
                      {name.schema, name.table});
}

void Ledger::forget(const LogId& log) {
    connection_.query("DELETE FROM tailrace.checkpoints WHERE log_id = $1", {log.hex});
    for (const Claim& claim : claims()) {
        if (claim.log == log && claim.has_stage) connection_.execute("DROP TABLE IF EXISTS " + quote(stage_of(claim)));
    }
    connection_.query("DELETE FROM tailrace.tables WHERE log_id = $1", {log.hex});
}

TableName Ledger::stage_of(const Claim& claim) {
    return {std::string(bookkeeping_schema),
            fmt::format("stage_{:.12}_{}", claim.log.hex, std::to_underlying(claim.table))};
}

}  // namespace tailrace::postgres
