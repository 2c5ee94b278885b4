// summary := format log epoch offset count (prefix schema)*
// row     := (column-id state [bytes])*, in order of id. A column that it lacks was added later.
#include "pipeline/kept_rows.h"

#include <algorithm>
#include <ranges>

#include "base/encoding.h"
#include "base/file.h"
#include "base/random.h"
#include "base/report.h"
#include "change/row_bytes.h"
#include "change/value_parser.h"

namespace tailrace {
namespace {

constexpr std::uint64_t kept_rows_format = 1;

std::string new_prefix() {
    const std::uint64_t bits = random_u64() | 1U;
    static_assert(sizeof bits == RowStore::prefix_bytes && std::endian::native == std::endian::little);
    return {reinterpret_cast<const char*>(&bits), sizeof bits};
}

// Whether keys and cells that were stored under the one mean the same under the other.
bool reads_alike(const TableSchema& old, const TableSchema& now) {
    const auto id_in = [](const TableSchema& schema) {
        return [&schema](std::uint32_t index) { return schema.columns[index].id; };
    };
    return now.key_kind == KeyKind::strict && std::ranges::equal(old.key, now.key, {}, id_in(old), id_in(now)) &&
           std::ranges::all_of(now.columns, [&](const Column& column) {
               const auto was = old.index_of(column.id);
               return !was || (old.columns[*was].type.kind == column.type.kind &&
                               old.columns[*was].type.scale == column.type.scale);
           });
}

Cell backfill_cell(const Column& column, Buffer& room) {
    if (column.backfill == Backfill::value) return parse_cell(room, column.type, column.backfill_text);
    return {column.backfill == Backfill::null ? CellState::null : CellState::absent, {}};
}

void take_cells(std::vector<Cell>& cells, const Row& row, std::size_t width) {
    cells.resize(width);
    for (std::size_t column = 0; column < width; ++column) cells[column] = row[column];
}

void fill_from(std::vector<Cell>& cells, const std::vector<Cell>& known) {
    for (auto [cell, other] : std::views::zip(cells, known)) {
        if (cell.state == CellState::absent) cell = other;
    }
}

}  // namespace

KeptRows::KeptRows(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder_, unreadable)) open_or_discard();
}

void KeptRows::adopt(const std::filesystem::path& copy) {
    discard();
    real_file_system().rename(copy, folder_);
    open_or_discard();
}

void KeptRows::open_or_discard() {
    try {
        open();
    } catch (const Error& error) {
        report::warning(error.message() + "; it will be filled again");
        discard();
    }
}

void KeptRows::open() {
    const std::string summary = store_.emplace(folder_).summary();
    if (summary.empty()) {
        discard();
        return;
    }
    Decoder in{summary};
    in.expect_version(kept_rows_format, "the row store");
    cursor_ = {{in.string()}, in.number<Epoch>(), in.number<Offset>()};
    for (auto left = in.count(); left > 0; --left) {
        Table table{in.string(), decode_schema(in.view())};
        tables_.emplace(table.schema->id, table);
    }
    note_tables();
}

void KeptRows::discard() {
    store_.reset();
    cursor_.reset();
    tables_.clear();
    note_tables();
    std::error_code failure;
    std::filesystem::remove_all(folder_, failure);
    if (failure) throw file_error("remove", folder_, failure.value());
}

std::set<TableId> KeptRows::tables() const { return std::ranges::to<std::set>(std::views::keys(tables_)); }

void KeptRows::apply(const Mark& mark) {
    const auto forget = [&](TableId table) { tables_changed_ |= tables_.erase(table) > 0; };
    std::visit(Overloaded{
                   [&](const mark::RowsKept& kept) {
                       if (!store_) {
                           make_private_directories(folder_.parent_path());
                           store_.emplace(folder_);
                       }
                       tables_changed_ |= tables_.try_emplace(kept.schema->id, new_prefix(), kept.schema).second;
                   },
                   [&](const mark::TableAltered& altered) {
                       if (keeps(altered.after->id)) follow(tables_.at(altered.after->id), altered.after);
                   },
                   [&](const mark::RowsForgotten& forgotten) { forget(forgotten.table); },
                   [&](const mark::TableStale& stale) { forget(stale.table); },
                   [&](const mark::TableRemoved& removed) { forget(removed.table); },
                   [&](const mark::TableDropped& dropped) { forget(dropped.table); },
                   [](const auto&) {},
               },
               mark);
}

void KeptRows::follow(Table& table, const SchemaPtr& schema) {
    table.last_seen = schema;
    TableSchema next = *schema;
    if (reads_alike(*table.schema, next)) {
        for (Column& column : next.columns) {
            const auto was = table.schema->index_of(column.id);
            if (!was) continue;
            column.backfill = table.schema->columns[*was].backfill;
            column.backfill_text = table.schema->columns[*was].backfill_text;
        }
    } else {
        table.prefix = new_prefix();
        tables_changed_ = true;
    }
    if (next == *table.schema) return;
    table.schema = std::make_shared<const TableSchema>(std::move(next));
    tables_changed_ = true;
}

// Numbers go high byte first, so that rows with neighbouring keys, which are often written together, share a block.
std::string KeptRows::key_of(const Table& table, const Row& row) const {
    std::string key = table.prefix;
    for (const std::uint32_t& column : table.schema->key) {
        append_cell_bytes(key, row, {&column, 1});
        const ValueType type = table.schema->columns[column].type;
        if (row[column].state == CellState::value && type.kind != ValueKind::uuid)
            std::reverse(key.end() - static_cast<std::ptrdiff_t>(type.width()), key.end());
    }
    return key;
}

bool KeptRows::find(const Table& table, const std::string& key) {
    if (!store_->get(key, stored_)) return false;
    const std::vector<Column>& columns = table.schema->columns;
    found_.assign(columns.size(), {CellState::absent, {}});
    backfills_.resize(std::max(backfills_.size(), columns.size()));
    std::size_t next = 0;
    for (Decoder in{stored_}; in.remaining() > 0;) {
        const auto id = in.number<ColumnId>();
        Cell cell{in.choice(CellState::text), {}};
        if (cell.state != CellState::null) cell.bytes = in.view();
        while (next < columns.size() && columns[next].id < id) ++next;
        if (next < columns.size() && columns[next].id == id) found_[next] = cell;
    }
    for (std::size_t column = 0; column < columns.size(); ++column) {
        if (found_[column].state == CellState::absent)
            found_[column] = backfill_cell(columns[column], backfills_[column]);
    }
    return true;
}

void KeptRows::keep(const Table& table, const std::string& key, const std::vector<Cell>& cells) {
    if (std::ranges::contains(cells, CellState::absent, &Cell::state)) {
        store_->erase(key);
        return;
    }
    encoded_.clear();
    Encoder out{encoded_};
    for (const auto& [column, cell] : std::views::zip(table.schema->columns, cells)) {
        out.number(column.id);
        out.number(cell.state);
        if (cell.state != CellState::null) out.string(cell.bytes);
    }
    store_->put(key, encoded_.view());
}

const KeptRows::Images& KeptRows::apply(const Change& change, bool fills) {
    Table& table = tables_.at(change.schema().id);
    if (table.last_seen != change.batch->schema) follow(table, change.batch->schema);
    const std::size_t width = table.schema->columns.size();
    take_cells(images_.row, change.row(), width);
    images_.before.clear();
    if (change.has_before()) take_cells(images_.before, change.origin(), width);
    if (change.op() == Op::truncate) {
        table.prefix = new_prefix();
        tables_changed_ = true;
        return images_;
    }
    if (table.schema->key_kind != KeyKind::strict) return images_;

    const std::string origin = key_of(table, change.origin());
    const bool is_new = change.op() == Op::insert || change.op() == Op::read;
    if (fills && !is_new && find(table, origin)) {
        if (change.op() == Op::update && images_.before.empty()) images_.before = found_;
        fill_from(images_.before, found_);
        fill_from(images_.row, found_);
    }
    if (change.op() == Op::erase) {
        store_->erase(origin);
    } else if (const std::string key = change.has_before() ? key_of(table, Row{images_.row.data()}) : origin;
               key != origin) {
        store_->erase(origin);
        keep(table, key, images_.row);
    } else {
        keep(table, origin, images_.row);
    }
    return images_;
}

void KeptRows::purge(TableId table, const std::function<std::vector<std::uint8_t>(ChangeBatch)>& judge) {
    if (!store_) return;
    std::vector<std::string> shown;
    std::vector<std::string> doomed;
    FrameBuilder frame;
    const auto show = [&] {
        Frame rows = FrameDecoder{}.decode_copy(frame.finish_entry({}).view());
        const std::vector<std::uint8_t> flags = judge(std::move(rows.batches.front()));
        for (auto [key, flag] : std::views::zip(shown, flags)) {
            if (flag != 0) doomed.push_back(std::move(key));
        }
        shown.clear();
    };
    if (const auto kept = tables_.find(table); kept != tables_.end()) {
        store_->scan(kept->second.prefix, [&](const std::string& key) {
            find(kept->second, key);
            for (auto [column, cell] :
                 std::views::zip(frame.add(kept->second.schema, Op::read, stored_.size()).columns(), found_))
                column.add(cell);
            shown.push_back(key);
            if (frame.full()) show();
        });
    }
    if (!shown.empty()) show();
    store_->purge(doomed);
}

void KeptRows::note_tables() {
    Buffer bytes;
    Encoder out{bytes};
    out.number(tables_.size());
    ended_prefixes_.clear();
    for (const auto& [id, table] : tables_) {
        out.string(table.prefix);
        out.string(encode_schema(*table.schema));
        ended_prefixes_.push_back(table.prefix);
    }
    ended_tables_ = bytes.view();
    tables_changed_ = false;
}

void KeptRows::end_entry() {
    if (tables_changed_) note_tables();
    if (store_) store_->end_entry();
}

void KeptRows::settle(const Cursor& cursor) {
    if (tables_.empty() && ended_prefixes_.empty()) {
        discard();
        return;
    }
    Buffer summary;
    Encoder out{summary};
    out.number(kept_rows_format);
    out.string(cursor.log.hex);
    out.number(cursor.epoch);
    out.number(cursor.offset);
    summary.append(ended_tables_);
    store_->settle(summary.view(), ended_prefixes_);
    cursor_ = cursor;
}

}  // namespace tailrace
