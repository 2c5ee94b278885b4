// `rows` has what the view holds now, by identity. `news` has, for each identity that has been touched since the last
// publish, what the log has under it. Publishing sends the difference, so rows that came and went again leave no trace.
//
// Either holds a pile of rows, since between two changes of one transaction a key can have several:
//   pile := (copies:varint sized(cells))*

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "state/key_table.h"
#include "views/result.h"

namespace tailrace::views {
namespace {

constexpr std::size_t most_news_bytes = std::size_t{16} << 20U;
constexpr std::size_t bytes_per_news = 96;
constexpr std::size_t most_rows_in_a_pile = 1000;
// Comes before a pile on the shelf of news, where an empty one is not the same as none.
constexpr char noted = 'n';

struct Piled {
    std::int64_t copies = 0;
    std::string_view row;
};

template <typename Visit>
void for_each_in(std::string_view pile, const Visit& visit) {
    for (const char* at = pile.data(); at != pile.data() + pile.size();) {
        const auto copies = static_cast<std::int64_t>(take_varint(at));
        visit(Piled{copies, take_sized(at)});
    }
}

Piled first_in(std::string_view pile) {
    const char* at = pile.data();
    return pile.empty() ? Piled{} : Piled{static_cast<std::int64_t>(take_varint(at)), take_sized(at)};
}

bool is_single(std::string_view pile) {
    const Piled first = first_in(pile);
    return first.copies == 1 && first.row.data() + first.row.size() == pile.data() + pile.size();
}

std::int64_t copies_of(std::string_view row, std::string_view pile) {
    std::int64_t copies = 0;
    for_each_in(pile, [&](Piled each) { copies += each.row == row ? each.copies : 0; });
    return copies;
}

struct PileSize {
    std::int64_t copies = 0;
    std::size_t rows = 0;
};

// Returns its size before. The rows keep their order.
PileSize add_to_pile(std::string& pile, Piled more, std::string& room) {
    PileSize size;
    room.clear();
    const auto keep = [&](Piled each) {
        if (each.copies == 0) return;
        append_varint(room, static_cast<std::uint64_t>(each.copies));
        append_sized(room, each.row);
    };
    for_each_in(pile, [&](Piled each) {
        size = {size.copies + each.copies, size.rows + 1};
        if (each.row == more.row) each.copies += std::exchange(more.copies, 0);
        keep(each);
    });
    keep(more);
    pile = room;
    return size;
}

class TableResult final : public Result {
public:
    TableResult(CachedStore& store, ResultShape shape, Space first) : Result(store, std::move(shape), first) {}

    void take(const Delta& delta, std::size_t /*side*/) override {
        for (std::size_t index = 0; index < delta.size(); ++index) {
            encode_row(row_, delta.row(index));
            if (!add(delta.weight(index)) || readers == nullptr) continue;
            out.add(delta.row(index));
            out.end_row(delta.weight(index));
        }
        if (!out.empty()) readers->push(out);
        out.clear();
    }

    [[nodiscard]] Held held() const override { return {rows.seen().rows, rows.seen().bytes + news.seen().bytes}; }
    [[nodiscard]] std::int64_t repeats() const override { return static_cast<std::int64_t>(rows.seen().counter); }
    [[nodiscard]] bool has_news() const override { return !touched_.empty() || news.seen().bytes > 0; }

    Faults::Fault repeat() override {
        const auto is_repeated = [](std::string_view pile) { return !pile.empty() && !is_single(pile); };
        if (repeated_.empty() || !is_repeated(rows.get(repeated_))) {
            rows.scan([&](std::string_view key, std::string_view pile) {
                if (is_repeated(pile)) repeated_ = key;
            });
        }
        decode_cells(first_in(rows.get(repeated_)).row, cells_);
        return {"more than one row has this key", cells_.empty() ? "" : show_key()};
    }

    void publish(Recorder& recorder) override {
        if (news.seen().bytes == 0) {
            for (const auto& [key, before] : touched_.entries()) publish_difference(recorder, before, rows.get(key));
        } else {
            spill();
            news.scan([&](std::string_view key, std::string_view before) {
                publish_difference(recorder, before.substr(1), rows.get(key));
            });
        }
        begin_afresh();
    }

    void begin_afresh() override {
        touched_ = {};
        touched_bytes_ = 0;
        if (news.seen().bytes > 0) news.clear();
        news.figures().counter = 1;
    }

    void recall(const ChangeBatch& batch) override {
        std::vector<std::optional<std::uint32_t>> places;
        places.reserve(table().columns.size());
        for (const Column& column : table().columns) places.push_back(batch.schema->index_of(column.id));
        const auto amend = [&](const Row& logged, std::int64_t copies) {
            row_.clear();
            for (const std::optional<std::uint32_t>& place : places) append_cell(row_, place ? logged[*place] : Cell{});
            amend_published(copies);
        };
        for (Change change{&batch}; change.index < batch.size; ++change.index) {
            if (change.op() == Op::update || change.op() == Op::erase) amend(change.origin(), -1);
            if (change.op() != Op::erase) amend(change.row(), 1);
        }
    }

    void inherit(Result& other) override {
        auto& before = static_cast<TableResult&>(other);
        news.figures().counter = before.news.seen().counter;
        if (!is_tracking()) return;
        std::vector<Cell> old;
        before.scan_published([&](Piled each) {
            decode_cells(each.row, old);
            row_.clear();
            for (const Column& column : table().columns) {
                const std::optional<std::uint32_t> index = before.table().index_of(column.id);
                append_cell(row_, index ? old[*index] : Cell{});
            }
            amend_published(each.copies);
        });
    }

    void copy(const Log& /*log*/, Offset /*end*/, RowReceiver& receiver) override {
        scan_published([&](Piled each) {
            for (; each.copies > 0; --each.copies) fill(receiver.add_row(each.row.size()), each.row);
        });
    }

    void give_all(const Outlet& outlet) override {
        std::vector<Cell> selected(shape().places.size());
        rows.scan([&](std::string_view /*key*/, std::string_view pile) {
            for_each_in(pile, [&](Piled each) {
                decode_cells(each.row, cells_);
                for (std::size_t i = 0; i < cells_.size(); ++i) selected[shape().places[i]] = cells_[i];
                row_.clear();
                append_cells(row_, selected);
                outlet.give(row_, each.copies);
            });
        });
    }

private:
    [[nodiscard]] const TableSchema& table() const { return *shape().schema; }
    [[nodiscard]] bool has_key() const { return table().key_kind == KeyKind::strict; }
    // Until its first copy, the log has nothing of it to differ from.
    [[nodiscard]] bool is_tracking() const { return news.seen().counter != 0; }

    // That of row_.
    std::string_view identify() {
        if (!shape().identity) return row_;
        decode_cells(row_, cells_);
        key_.clear();
        for (const std::uint32_t index : *shape().identity)
            append_ordered(key_, table().columns[index].type.kind, cells_[index]);
        return key_;
    }

    [[nodiscard]] std::string show_key() const {
        std::vector<Column> columns;
        std::vector<Cell> cells;
        for (const std::uint32_t index : table().key) {
            columns.push_back(table().columns[index]);
            cells.push_back(cells_[index]);
        }
        return show_row(columns, cells);
    }

    // What the log has under `key`, to be changed at will.
    std::string& published(std::string_view key) {
        if (touched_bytes_ > most_news_bytes) spill();
        const auto [found, is_new] = touched_.find_or_add(key);
        if (!is_new) return found.value;
        const std::string_view spilled = news.seen().bytes > 0 ? news.get(key) : "";
        found.value = spilled.empty() ? rows.get(key) : spilled.substr(1);
        touched_bytes_ += bytes_per_news + key.size() + found.value.size();
        return found.value;
    }

    void amend_published(std::int64_t copies) {
        std::string& pile = published(identify());
        touched_bytes_ += row_.size();
        if (has_key()) pile.clear();
        if (!has_key() || copies > 0) add_to_pile(pile, {copies, row_}, room_);
    }

    // False if it is left out.
    bool add(std::int64_t weight) {
        const std::string_view key = identify();
        if (std::ranges::any_of(table().key,
                                [&](std::uint32_t index) { return cells_[index].state == CellState::null; })) {
            faults->add({"its key is NULL", show_row(table().columns, cells_)}, weight);
            return false;
        }
        if (is_tracking()) published(key);
        PileSize before;
        rows.edit(key, [&](std::string& pile) {
            before = add_to_pile(pile, {weight, row_}, room_);
            return true;
        });
        check(before.copies + weight >= 0, "a view took back a row that it had not given");
        Shelf::Figures& figures = rows.figures();
        figures.rows += weight;
        if (!has_key()) return true;
        const auto spare = [](std::int64_t copies) {
            return static_cast<std::uint64_t>(std::max<std::int64_t>(copies - 1, 0));
        };
        figures.counter += spare(before.copies + weight) - spare(before.copies);
        if (before.rows < most_rows_in_a_pile) return true;
        throw Breakdown{fmt::format("over {} rows have the key ({})", human_count(most_rows_in_a_pile), show_key()),
                        "Give it a key that is unique, or none."};
    }

    void publish_difference(Recorder& recorder, std::string_view before, std::string_view now) const {
        if (before == now) return;
        const Piled old = first_in(before);
        const Piled first = first_in(now);
        if (has_key() || (is_single(before) && is_single(now))) {
            if (old.row == first.row) return;
            const Op op = before.empty() ? Op::insert : now.empty() ? Op::erase : Op::update;
            record(recorder, op, op == Op::erase ? old.row : first.row, op == Op::update ? old.row : "");
            return;
        }
        const auto record_surplus = [&](Op op, std::string_view pile, std::string_view other) {
            for_each_in(pile, [&](Piled each) {
                for (each.copies -= copies_of(each.row, other); each.copies > 0; --each.copies)
                    record(recorder, op, each.row);
            });
        };
        record_surplus(Op::erase, before, now);
        record_surplus(Op::insert, now, before);
    }

    void scan_published(const std::function<void(Piled)>& visit) {
        const auto visit_pile = [&](std::string_view pile) {
            if (!has_key()) for_each_in(pile, visit);
            if (has_key() && !pile.empty()) visit({1, first_in(pile).row});
        };
        spill();
        rows.scan([&](std::string_view key, std::string_view pile) {
            if (news.seen().bytes == 0 || news.get(key).empty()) visit_pile(pile);
        });
        news.scan([&](std::string_view /*key*/, std::string_view pile) { visit_pile(pile.substr(1)); });
    }

    void spill() override {
        for (const auto& [key, pile] : touched_.entries()) news.put(key, noted + pile);
        touched_ = {};
        touched_bytes_ = 0;
    }

    KeyTable<std::string> touched_;  // The news that are not on the shelf, or are newer.
    std::size_t touched_bytes_ = 0;
    std::string repeated_;  // The key that repeat() last found.
    std::vector<Cell> cells_;
    std::string row_;
    std::string key_;
    std::string room_;
};

}  // namespace

std::unique_ptr<Result> make_table_result(CachedStore& store, ResultShape shape, Space first) {
    return std::make_unique<TableResult>(store, std::move(shape), first);
}

}  // namespace tailrace::views
