// A table is changed at random while its log is written. Its topic must then agree with it in both ways: as current
// rows, and as a stream from which a simple consumer keeps a copy.
#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "property.h"
#include "topics/captured_support.h"

namespace tailrace {
namespace {

std::size_t below(std::size_t limit) { return static_cast<std::size_t>(*between(0, static_cast<std::int64_t>(limit))); }
bool one_in(std::size_t cases) { return below(cases) == 0; }

std::vector<Words> sorted(std::vector<Words> rows) {
    std::ranges::sort(rows);
    return rows;
}

class RandomTable : public CapturedLog {
public:
    explicit RandomTable(KeyKind kind)
        : strict_(kind == KeyKind::strict),
          schema_(altered(make_schema(1, {integer, text, integer}, {0}), [&](TableSchema& table) {
              table.key_kind = kind;
              if (kind == KeyKind::none) table.key.clear();
          })) {
        for (std::size_t left = below(5); left > 0; --left) insert(false);
        if (one_in(4)) begin_copy(schema_, {any_row()});
        copy(schema_, rows_);
    }

    [[nodiscard]] const std::vector<Words>& rows() const { return rows_; }

    void change() {
        const std::size_t dice = below(strict_ ? 46 : 41);
        if (dice < 24) return change_row();
        if (dice < 28) return commit();
        if (dice < 31) return cut();
        if (dice < 35) return add(other_, Op::insert, {"5"});
        if (dice < 37) return add_column();
        if (dice < 38) return start_segment();
        if (dice < 39) return rewrite();
        if (dice < 40) return empty();
        if (dice < 41) return drop_column();
        copy_in_chunks();
    }

    [[nodiscard]] bool had_chunks() const { return had_chunks_; }

private:
    void empty() {
        truncate(schema_);
        rows_.clear();
    }

    [[nodiscard]] Words any_row() const {
        static const Words others{"1", "2", "NULL", "~infinity"};
        Words row{std::to_string(below(strict_ ? 6 : 2))};
        while (row.size() < schema_->columns.size()) row.push_back(others[below(others.size())]);
        return row;
    }

    [[nodiscard]] bool is_taken(const std::string& key) const {
        return strict_ && std::ranges::any_of(rows_, [&](const Words& row) { return row[0] == key; });
    }

    // What the source sends of an old row.
    [[nodiscard]] Words old_image(Words row) const {
        if (strict_ && !one_in(4)) std::fill(row.begin() + 1, row.end(), "?");
        return row;
    }

    void insert(bool logged) {
        const Words row = any_row();
        if (is_taken(row[0])) return;
        rows_.push_back(row);
        if (logged) add(schema_, strict_ && one_in(5) ? Op::upsert : Op::insert, row);
    }

    void change_row() {
        if (rows_.empty() || one_in(3)) return insert(true);
        const auto row = rows_.begin() + static_cast<std::ptrdiff_t>(below(rows_.size()));
        if (one_in(4)) {
            add(schema_, Op::erase, old_image(*row));
            rows_.erase(row);
            return;
        }
        const Words old(row->begin(), row->end());
        Words sent = any_row();
        if (is_taken(sent[0])) sent[0] = old[0];
        for (std::size_t column = 0; column < sent.size(); ++column) {
            if (column > 0 && one_in(2)) sent[column] = "?";
            if (sent[column] != "?") (*row)[column] = sent[column];
        }
        if (sent[0] != old[0] && std::ranges::contains(sent, "?")) revisit_.insert(sent[0]);
        const bool with_image = !strict_ || sent[0] != old[0] || one_in(4);
        add(schema_, strict_ && one_in(5) ? Op::upsert : Op::update, sent,
            with_image ? std::optional{old_image(old)} : std::nullopt);
    }

    void add_column() {
        const bool null = one_in(2);
        const SchemaPtr before = schema_;
        schema_ = altered(with_column(schema_, integer, null ? Backfill::null : Backfill::value, "2"),
                          [&](TableSchema& table) {
                              table.columns.back().id = ColumnId{++last_column_};
                              table.columns.back().name = "c" + std::to_string(last_column_);
                          });
        mark(one_in(2) ? Mark{mark::TableDefined{schema_, 1}} : mark::TableAltered{before, schema_});
        for (Words& row : rows_) row.emplace_back(null ? "NULL" : "2");
    }

    void drop_column() {
        if (schema_->columns.size() < 2) return;
        const auto column = static_cast<std::ptrdiff_t>(1 + below(schema_->columns.size() - 1));
        const SchemaPtr before = schema_;
        schema_ = altered(schema_, [&](TableSchema& table) { table.columns.erase(table.columns.begin() + column); });
        mark(mark::TableAltered{before, schema_});
        for (Words& row : rows_) row.erase(row.begin() + column);
    }

    void change_during_copy() {
        for (std::size_t left = below(4); left > 0; --left) {
            if (const std::size_t dice = below(30); dice > 4) {
                change_row();
            } else if (dice > 2) {
                commit();
            } else if (dice == 2) {
                add_column();
            } else if (dice == 1) {
                drop_column();
            } else {
                empty();
            }
        }
    }

    void add_chunk(const std::set<std::string>& keys) {
        std::vector<Words> rows = rows_;
        std::erase_if(rows, [&](const Words& row) { return !keys.contains(row[0]); });
        chunk(schema_, rows);
    }

    void copy_in_chunks() {
        had_chunks_ = true;
        const std::size_t kind = below(5);
        const bool is_needed = kind == 0;
        const bool is_optional = kind == 1 || kind == 2;
        if (is_needed) {
            mark(mark::TableStale{schema_->id});
            rows_.clear();
            for (std::size_t left = below(5); left > 0; --left) insert(false);
            change_during_copy();
        }
        begin_chunks(
            schema_,
            {.audience = kind == 3 ? "sink" : "", .condition = kind == 2 ? "some" : "", .optional = is_optional});
        revisit_.clear();
        for (int key = 0; key < 6; key += 2) {
            change_during_copy();
            if (is_optional && one_in(5)) return end_chunks(schema_, true);
            if (kind != 2 || one_in(2)) add_chunk({std::to_string(key), std::to_string(key + 1)});
        }
        change_during_copy();
        add_chunk(revisit_);
        end_chunks(schema_);
    }

    // The rows change unseen. Changes go on being streamed until a copy has finished.
    void rewrite() {
        mark(mark::TableStale{schema_->id});
        rows_.clear();
        for (std::size_t left = below(5); left > 0; --left) insert(false);
        for (std::size_t left = below(6); left > 0; --left) {
            if (one_in(4)) begin_copy(schema_, {any_row()});
            if (one_in(2)) commit();
            change_row();
        }
        copy(schema_, rows_);
    }

    bool strict_;
    SchemaPtr schema_;
    SchemaPtr other_ = make_schema(2, {integer});
    std::vector<Words> rows_;
    std::uint32_t last_column_ = 10;
    std::set<std::string> revisit_;  // The keys that a row has moved to without all its cells.
    bool had_chunks_ = false;
};

// The consumer that docs/captured-topics.md describes for a table with a key.
std::vector<Words> lenient_copy_from(const std::vector<SeenRow>& changes) {
    std::map<std::string, Words> rows;
    for (const SeenRow& change : changes) {
        if (change.op == "truncate") rows.clear();
        const auto old = rows.extract(change.before ? (*change.before)[0] : change.row[0]);
        if (change.op == "truncate" || change.op == "delete") continue;
        Words row = change.row;
        for (std::size_t column = 0; old && column < row.size(); ++column) {
            if (row[column] == "?") row[column] = old.mapped()[column];
        }
        if (!std::ranges::contains(row, "?")) rows[row[0]] = row;
    }
    return {std::from_range, std::views::values(rows)};
}

// Insists that every change fits what it has.
std::vector<Words> copy_kept_from(const std::vector<SeenRow>& changes, bool by_key) {
    std::vector<Words> rows;
    for (const SeenRow& change : changes) {
        if (change.op == "truncate") {
            rows.clear();
            continue;
        }
        const Words& origin = change.before ? *change.before : change.row;
        const auto found =
            std::ranges::find_if(rows, [&](const Words& row) { return by_key ? row[0] == origin[0] : row == origin; });
        const bool is_new = change.op == "read" || change.op == "insert";
        if (is_new || (change.op == "upsert" && found == rows.end())) {
            RC_ASSERT(!by_key || found == rows.end());
            rows.push_back(change.row);
            continue;
        }
        RC_ASSERT(found != rows.end());
        for (std::size_t column = 0; column < found->size(); ++column) {
            if (change.row[column] != "?") (*found)[column] = change.row[column];
        }
        if (change.op == "delete") rows.erase(found);
    }
    return rows;
}

void agrees_with_a_random_table(KeyKind kind) {
    RandomTable table{kind};
    const auto topic = table.topic();
    for (std::size_t left = below(60); left > 0; --left) table.change();
    table.commit();

    const Relation relation = topic->rows();
    const std::vector<SeenRow> current = seen_in(relation);
    std::vector<Words> rows(current.size());
    std::ranges::transform(current, rows.begin(), &SeenRow::row);
    RC_ASSERT(sorted(rows) == sorted(table.rows()));
    RC_ASSERT(lines_of(seen_in(relation)) == lines_of(current));
    const auto has_text = [](const Words& row) { return std::ranges::contains(row, "~infinity"); };
    RC_ASSERT(NoteColumns::of(*relation.schema).text.has_value() == std::ranges::any_of(rows, has_text));

    std::vector<SeenRow> changes = seen_in(topic->changes());
    if (table.had_chunks()) {
        RC_ASSERT(lenient_copy_from(changes) == sorted(table.rows()));
        // A consumer may stop and resume anywhere.
        const std::size_t resumed = below(std::to_underlying(table.log().end()) + 1);
        std::erase_if(changes, [&](const SeenRow& one) { return std::cmp_greater_equal(one.offset, resumed); });
        changes.append_range(seen_by(*topic->read_from(Offset{resumed}, WithOffsets::yes)));
        RC_ASSERT(lenient_copy_from(changes) == sorted(table.rows()));
        return;
    }
    RC_ASSERT(sorted(copy_kept_from(changes, kind == KeyKind::strict)) == sorted(table.rows()));

    // A reader that starts later gets the same. It cannot know that a table has had no rows, so it may truncate first.
    const std::size_t from = below(std::to_underlying(table.log().end()) + 1);
    const auto first_row = std::ranges::find_if(changes, [](const SeenRow& one) { return one.op != "truncate"; });
    if (first_row == changes.end() || (from > 0 && std::cmp_less_equal(from, first_row->offset))) return;
    std::erase_if(changes, [&](const SeenRow& one) { return std::cmp_less(one.offset, from); });
    RC_ASSERT(lines_of(seen_by(*topic->read_from(Offset{from}, WithOffsets::yes))) == lines_of(changes));
}

TEST(CapturedModel, WithAStrictKey) {
    EXPECT_TRUE(holds([] { agrees_with_a_random_table(KeyKind::strict); }));
}

TEST(CapturedModel, WithADeferredKeyOrNone) {
    EXPECT_TRUE(holds([] { agrees_with_a_random_table(one_in(2) ? KeyKind::deferred : KeyKind::none); }));
}

}  // namespace
}  // namespace tailrace
