#include "connectors/postgres/sink_parking.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "connectors/postgres/sink_lenient.h"
#include "connectors/postgres/sink_parked_cells.h"

namespace tailrace::postgres {
namespace {

constexpr std::size_t most_parked = 100'000;
constexpr std::size_t most_key_bytes = std::size_t{16} << 20U;
constexpr std::size_t rows_per_page = 1000;
constexpr std::size_t bytes_per_page = std::size_t{8} << 20U;

constexpr std::array<std::string_view, 5> op_names{"read", "insert", "update", "upsert", "delete"};

// At least one row, and no more once the page is full.
std::string page_query(std::string_view table, std::string_view condition) {
    return fmt::format(
        "SELECT id, table_id, op, lenient, cells, key, reason, to_char(parked_at, 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"') "
        "FROM (SELECT *, sum(length(cells)) OVER (ORDER BY id) - length(cells) AS ahead "
        "FROM (SELECT * FROM {} WHERE log_id = $1 AND {} ORDER BY id LIMIT {}) p) p WHERE ahead < {} ORDER BY id",
        table, condition, rows_per_page, bytes_per_page);
}

std::string digits(TableId table) { return std::to_string(std::to_underlying(table)); }

// A whole row is too large to hold. Two that hash alike only wait for each other.
std::vector<std::string> keys_of(const Change& change) {
    const TableSchema& schema = change.schema();
    std::vector<std::string> keys{key_bytes(schema, change.row())};
    if (std::string origin = key_bytes(schema, change.origin()); origin != keys[0]) keys.push_back(std::move(origin));
    if (schema.key_kind == KeyKind::strict) return keys;
    for (std::string& key : keys) key = std::to_string(std::hash<std::string>{}(key));
    return keys;
}

// The refusal may be of a character that the target's encoding lacks.
std::string in_ascii(std::string text) {
    std::ranges::replace_if(text, [](char byte) { return static_cast<unsigned char>(byte) >= 0x80; }, '?');
    return text;
}

}  // namespace

Parking::Parking(Connection& connection, Ledger& ledger, const Claims& claims, LogId log)
    : connection_(connection),
      table_(ledger.table("parked")),
      claims_(claims),
      log_(std::move(log)),
      takes_unicode_(connection.execute("SHOW server_encoding").first().text() == "UTF8") {
    load();
}

void Parking::load() {
    parked_.clear();
    keys_.clear();
    key_bytes_ = 0;
    for (Page page = page_from(0); !page.changes.empty(); page = page_from(page.changes.back().number + 1)) {
        for (const Numbered& each : page.changes) index(each.number, {each.change.schema().id, keys_of(each.change)});
        next_number_ = std::max(next_number_, page.changes.back().number + 1);
    }
}

Parking::Page Parking::page_from(std::uint64_t number) { return read_page("id >= $2", std::to_string(number)); }

Parking::Page Parking::page_of(std::span<const std::uint64_t> numbers) {
    return read_page("id = ANY($2::bigint[])", fmt::format("{{{}}}", fmt::join(numbers, ",")));
}

Parking::Page Parking::read_page(std::string_view condition, const std::string& parameter) {
    Page page;
    FrameBuilder frame;
    for (Fields row : connection_.query(page_query(table_, condition), {log_.hex, parameter})) {
        Numbered& next = page.changes.emplace_back(Change{}, row.number<std::uint64_t>());
        const SchemaPtr& schema = claims_.at(TableId{row.number<std::uint64_t>()}).schema;
        const auto* op = std::ranges::find(op_names, row.text());
        check(schema && op != op_names.end(), "a parked change is of an unknown table or kind");
        next.lenient = row.flag();
        // Whether their transactions were whole has been settled; each now stands or falls alone.
        frame.begin({.id = std::to_string(next.number)});
        add_change(frame, schema, static_cast<Op>(op - op_names.begin()), decode_cells(from_bytea(row.text())));
    }
    if (page.changes.empty()) return page;
    Frame decoded = FrameDecoder{}.decode_copy(frame.finish_entry({}).view());
    page.piece.add(std::move(decoded.batches), decoded.bytes);
    for (std::size_t i = 0; const Change& change : page.piece.in_source_order()) page.changes[i++].change = change;
    return page;
}

void Parking::index(std::uint64_t number, Entry entry) {
    for (const std::string& key : entry.keys) {
        keys_[entry.table][key].insert(number);
        key_bytes_ += key.size();
    }
    parked_[number] = std::move(entry);
}

void Parking::lift(std::uint64_t number) {
    const auto node = parked_.extract(number);
    if (!node) return;
    auto& of_table = keys_[node.mapped().table];
    for (const std::string& key : node.mapped().keys) {
        of_table[key].erase(number);
        if (of_table[key].empty()) of_table.erase(key);
        key_bytes_ -= key.size();
    }
    if (of_table.empty()) keys_.erase(node.mapped().table);
}

void Parking::remove(std::uint64_t number) {
    lift(number);
    connection_.send(fmt::format("DELETE FROM {} WHERE log_id = $1 AND id = $2::text::bigint", table_),
                     texts({log_.hex, std::to_string(number)}));
}

bool Parking::blocks(const Numbered& next) const {
    const auto of_table = keys_.find(next.change.schema().id);
    return of_table != keys_.end() && std::ranges::any_of(keys_of(next.change), [&](const std::string& key) {
               const auto found = of_table->second.find(key);
               return found != of_table->second.end() && *found->second.begin() < next.number;
           });
}

void Parking::park(const Destination& to, const Numbered& refused, const std::string& reason) {
    const Change& change = refused.change;
    if (parked_.size() >= most_parked || key_bytes_ >= most_key_bytes) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("{} are parked, and there is no room for another: {}: {}",
                                counted(parked_.size(), "change"), to.describe(change.row()), reason),
                    "Mend what `tailrace rejects` lists, and pass it --retry; or copy everything again with "
                    "`tailrace snapshot --sink NAME`."};
    }
    write(to, refused.number, change.op(), refused.lenient, change.row(),
          change.has_before() ? std::optional{change.origin()} : std::nullopt, reason);
    index(refused.number, {to.schema->id, keys_of(change)});
}

void Parking::write(const Destination& to, std::uint64_t number, Op op, bool lenient, const Row& row,
                    const std::optional<Row>& before, const std::string& reason) {
    const auto storable = [&](const std::string& text) { return takes_unicode_ ? text : in_ascii(text); };
    connection_.send(
        fmt::format(
            "INSERT INTO {} AS p (log_id, id, table_id, op, key, reason, lenient, cells) VALUES ($1, "
            "$2::text::bigint, $3::text::bigint, $4, $5, $6, $7::text::bool, $8) ON CONFLICT (log_id, id) DO UPDATE "
            "SET (op, key, reason, lenient, cells) = (excluded.op, excluded.key, "
            "coalesce(nullif(excluded.reason, ''), p.reason), excluded.lenient, excluded.cells)",
            table_),
        texts({log_.hex, std::to_string(number), digits(to.schema->id), op_names.at(std::to_underlying(op)),
               storable(to.show_key(before.value_or(row))), storable(reason), lenient ? "t" : "f",
               encode_cells(*to.schema, row, before)}),
        {.subject = "parking a change"});
}

// A change of key does two things, and the chunk speaks for one of them. The other stays: the old key is to be deleted,
// or the new one written.
void Parking::supersede(const Destination& to, const Numbered& from_chunk) {
    if (!blocks(from_chunk)) return;
    const std::string key = keys_of(from_chunk.change)[0];
    const std::set<std::uint64_t> numbers = keys_.at(to.schema->id).at(key);
    for (const std::uint64_t number : numbers) {
        if (number >= from_chunk.number) break;
        const std::vector<std::string> keys = parked_.at(number).keys;
        if (keys.size() == 1) {
            remove(number);
            continue;
        }
        const Page page = page_of({&number, 1});
        const Change& move = page.changes.at(0).change;
        if (key == keys[0]) {
            write(to, number, Op::erase, true, move.origin(), {}, "");
        } else {
            write(to, number, Op::update, is_whole(*to.schema, move.row()), move.row(), {}, "");
        }
        lift(number);
        index(number, {to.schema->id, {keys[key == keys[0] ? 1 : 0]}});
    }
}

void Parking::clear(TableId table, std::uint64_t number) {
    if (!has_any(table)) return;
    std::vector<std::uint64_t> numbers;
    for (const auto& [each, entry] : parked_) {
        if (entry.table == table && each < number) numbers.push_back(each);
    }
    for (const std::uint64_t each : numbers) remove(each);
}

void Parking::mark_outdated(TableId table) {
    if (!has_any(table)) return;
    connection_.query(fmt::format("UPDATE {} SET outdated = true WHERE log_id = $1 AND table_id = $2", table_),
                      {log_.hex, digits(table)});
}

void Parking::clear_outdated(TableId table) {
    if (!has_any(table)) return;
    for (Fields row : connection_.query(
             fmt::format("DELETE FROM {} WHERE log_id = $1 AND table_id = $2 AND outdated RETURNING id", table_),
             {log_.hex, digits(table)})) {
        lift(row.number<std::uint64_t>());
    }
}

void Parking::follow_alter(const TableSchema& before, const TableSchema& after) {
    if (!has_any(after.id)) return;
    std::string backfills;
    for (const Column& column : after.columns) {
        if (!has_column(before, column.id)) backfills += encode_backfill(column);
    }
    if (!backfills.empty()) {
        connection_.send(
            fmt::format("UPDATE {} SET cells = cells || $3::bytea WHERE log_id = $1 AND table_id = $2::text::bigint",
                        table_),
            texts({log_.hex, digits(after.id), backfills}));
    }
    load();
}

std::vector<std::vector<std::uint64_t>> Parking::plain_runs() const {
    std::vector<std::vector<std::uint64_t>> runs;
    for (const auto& [table, of_table] : keys_) {
        if (claims_.at(table).schema->key_kind != KeyKind::strict) continue;
        for (const auto& [key, numbers] : of_table) {
            const auto moves = [&](std::uint64_t number) { return parked_.at(number).keys.size() > 1; };
            if (numbers.size() > 1 && numbers.size() <= rows_per_page && std::ranges::none_of(numbers, moves))
                runs.emplace_back(numbers.begin(), numbers.end());
        }
    }
    std::ranges::sort(runs);
    return runs;
}

void list_parked(Connection& connection, Ledger& ledger, const LogId& log,
                 const std::function<void(const Reject&)>& receive) {
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    const std::map<TableId, SinkState::Table> tables = ledger.tables_of(log);
    for (std::string last = "0";;) {
        const Result page = connection.query(page_query(ledger.table("parked"), "id > $2"), {log.hex, last});
        if (page.empty()) break;
        for (Fields row : page) {
            last = row.text();
            const SinkState::Table& table = tables.at(TableId{row.number<std::uint64_t>()});
            Reject reject{.table = table.schema->name.display(), .op = row.text()};
            row.flag();
            reject.row = row_as_json(*table.schema, decode_cells(from_bytea(row.text())));
            for (std::string* field : {&reject.key, &reject.reason, &reject.parked_at}) *field = row.text();
            receive(reject);
        }
    }
    connection.execute("COMMIT");
}

}  // namespace tailrace::postgres
