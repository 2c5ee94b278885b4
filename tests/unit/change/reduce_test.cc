// The oracle is a map to which changes are applied one by one.

#include "change/reduce.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <set>

#include "change/piece.h"
#include "change/rewrite.h"
#include "change/support.h"
#include "property.h"

namespace tailrace {
namespace {

// Two columns for the key, and two for values.
constexpr std::size_t width = 4;
const OwnedCell absent{CellState::absent};

using Key = std::pair<std::string, std::string>;
using Table = std::map<Key, Cells>;

OwnedCell value(std::string bytes) { return {CellState::value, std::move(bytes)}; }
Cells row_at(const Key& key, const OwnedCell& first = absent, const OwnedCell& second = absent) {
    return {value(key.first), value(key.second), first, second};
}
Key key_of(const Cells& row) { return {row[0].bytes, row[1].bytes}; }
Key key_of(const Row& row) { return key_of(cells_of(row, width)); }

Cells overlay(Cells old, const Cells& changed) {
    old.resize(width);
    for (std::size_t i = 0; i < width; ++i) {
        if (changed[i] != absent) old[i] = changed[i];
    }
    return old;
}

// Applies changes to a table one by one, and records them as the frames of a piece.
class Source {
public:
    explicit Source(bool composite)
        : schema_(make_schema(1, std::vector<ValueType>(width),
                              composite ? std::vector<std::uint32_t>{1, 0} : std::vector<std::uint32_t>{0})) {}

    void insert(const Cells& row) {
        record(Op::insert, row);
        table[key_of(row)] = row;
    }

    void upsert(const Cells& row) {
        record(Op::upsert, row);
        table[key_of(row)] = overlay(table[key_of(row)], row);
    }

    void update(const Key& from, const Cells& row, bool sends_old_row = false) {
        BatchBuilder& batch = record(Op::update, row);
        if (sends_old_row || from != key_of(row)) fill(batch.add_before(), sends_old_row ? table[from] : row_at(from));
        const Cells old = table.extract(from).mapped();
        table[key_of(row)] = overlay(old, row);
        if (const auto origin = origins_.extract(from)) origins_[key_of(row)] = origin.mapped();
    }

    void erase(const Key& key) {
        record(Op::erase, row_at(key));
        table.erase(key);
        origins_.erase(key);
    }

    void truncate() {
        record(Op::truncate, Cells(width, absent));
        table.clear();
        origins_.clear();
        first_keys_.clear();
    }

    void end_frame() {
        Frame frame = decode_frame(frame_.finish_frame().view());
        piece_.add(std::move(frame.batches), frame.bytes);
    }

    // Valid until the next piece starts.
    NetEffect reduced() {
        end_frame();
        return reduce(piece_.in_source_order());
    }

    // Of the piece that was last reduced.
    [[nodiscard]] std::vector<Change> changes() const { return piece_.in_source_order(); }

    void start_piece() {
        end_frame();
        piece_.clear();
        origins_.clear();
        first_keys_.clear();
        for (const auto& [key, row] : table) {
            origins_[key] = key;
            first_keys_.insert(key);
        }
    }

    [[nodiscard]] bool reuses_keys() const {
        return std::ranges::any_of(first_keys_, [&](const Key& key) {
            return table.contains(key) && (!origins_.contains(key) || origins_.at(key) != key);
        });
    }

    [[nodiscard]] bool chains_keys() const {
        std::set<Key> left;
        for (const auto& [key, origin] : origins_) {
            if (key != origin) left.insert(origin);
        }
        return std::ranges::any_of(left, [&](const Key& key) { return origins_.contains(key); });
    }

    Table table;

private:
    BatchBuilder& record(Op op, const Cells& row) {
        BatchBuilder& batch = frame_.add(schema_, op, 0);
        fill(batch.columns(), row);
        return batch;
    }

    SchemaPtr schema_;
    FrameBuilder frame_;
    Piece piece_;
    std::set<Key> first_keys_;    // When the piece started.
    std::map<Key, Key> origins_;  // For the rows that were there then: from the present key to the first.
};

// As a sink would, taking chains_keys at its word. A row that is missing or in the way throws.
Table applied(Table table, const NetEffect& effect, bool deletes_may_miss, bool backwards = false) {
    const auto put = [&](const Cells& row) {
        check(!std::ranges::contains(row, absent), "a new row has an absent cell");
        check(table.emplace(key_of(row), row).second, "a key is taken");
    };
    const auto deletes = [&] {
        for (const Row& row : effect.deletes) check(table.erase(key_of(row)) == 1 || deletes_may_miss, "no such row");
    };
    const auto updates = [&] {
        std::vector<Cells> moving;
        for (const RowUpdate& update : effect.updates) {
            check(update.key_changed == (key_of(update.origin) != key_of(update.row)), "key_changed is wrong");
            const auto old = table.extract(key_of(update.origin));
            check(!old.empty(), "an update finds no row");
            moving.push_back(overlay(old.mapped(), cells_of(update.row, width)));
            if (!effect.chains_keys) put(std::exchange(moving, {}).front());
        }
        for (const Cells& row : moving) put(row);
    };
    const auto upserts = [&] {
        for (const Row& row : effect.upserts) table[key_of(row)] = overlay(table[key_of(row)], cells_of(row, width));
    };
    const auto inserts = [&] {
        for (const Row& row : effect.inserts) put(cells_of(row, width));
    };
    std::array<std::function<void()>, 4> lists{deletes, updates, upserts, inserts};
    if (backwards) std::ranges::reverse(lists);
    if (effect.truncated) table.clear();
    for (const auto& list : lists) list();
    return table;
}

Table rewritten(Table table, const Rewrite& rewrite) {
    if (rewrite.truncated) table.clear();
    std::vector<Cells> added;
    for (const RowUpdate& successor : rewrite.successors) {
        const auto old = table.find(key_of(successor.origin));
        const Cells row = cells_of(successor.row, width);
        if (old != table.end() || !std::ranges::contains(row, absent))
            added.push_back(old != table.end() ? overlay(old->second, row) : row);
    }
    for (const Row& row : rewrite.removed) check(table.erase(key_of(row)) == 1 || !rewrite.is_exact, "no such row");
    for (const Cells& row : added)
        check(table.insert_or_assign(key_of(row), row).second || !rewrite.is_exact, "a key is taken");
    for (const Row& row : rewrite.inserts)
        check(table.emplace(key_of(row), cells_of(row, width)).second, "a key is taken");
    return table;
}

// A target that has only some rows must still have only right ones.
void check_rewrites(const Table& target, std::span<const Change> changes, const Table& expected) {
    check(rewritten(target, rewrite_exactly(changes)) == expected, "the exact rewrite differs from the source");
    const Rewrite lenient = rewrite_leniently(changes);
    check(rewritten(target, lenient) == expected, "the lenient rewrite differs from the source");
    Table some = target;
    std::erase_if(some, [](const auto& each) { return each.first.first.size() % 2 == 0; });
    for (const auto& [key, row] : rewritten(some, lenient))
        check(expected.contains(key) && expected.at(key) == row, "the lenient rewrite leaves a wrong row");
}

struct Mix {
    bool key_changes = false;
    bool upserts = false;
};

// Reads each number as one step that is possible at the time, so that any history, however it is shrunk, is valid.
class History {
public:
    History(Mix mix, bool composite) : mix_(mix), composite_(composite), source_(composite) {}

    void step(std::int64_t number) {
        rest_ = static_cast<std::size_t>(number);
        change();
        const std::size_t boundary = draw(16);
        if (boundary == 1) source_.end_frame();
        if (boundary == 2) end_piece();
    }

    void end_piece() {
        const NetEffect effect = source_.reduced();
        check(applied(target_, effect, mix_.upserts) == source_.table, "the target differs from the source");
        check(effect.reuses_keys || applied(target_, effect, mix_.upserts, true) == source_.table,
              "the order of the lists matters, though reuses_keys is not set");
        if (mix_.key_changes) check_rewrites(target_, source_.changes(), source_.table);
        target_ = source_.table;
        // An upsert hides whether its row existed, so the flags can then only err on the safe side.
        check(effect.reuses_keys || !source_.reuses_keys(), "reuses_keys is not set");
        check(mix_.upserts || effect.reuses_keys == source_.reuses_keys(), "reuses_keys is set for nothing");
        check(mix_.upserts || effect.chains_keys == source_.chains_keys(), "chains_keys is wrong");
        source_.start_piece();
    }

private:
    std::size_t draw(std::size_t choices) { return std::exchange(rest_, rest_ / choices) % choices; }

    // The parts of a composite key all join to the same text.
    Key draw_key() {
        const std::string letters = "abcd";
        const std::size_t cut = draw(5);
        return {letters.substr(0, cut), composite_ ? letters.substr(cut) : ""};
    }

    OwnedCell draw_cell(bool may_be_absent) {
        const std::size_t choice = draw(may_be_absent ? 6 : 3);
        if (choice >= 3) return absent;
        if (choice == 2) return {};
        return {choice == 0 ? CellState::value : CellState::text, std::to_string(++values_)};
    }

    Cells draw_row(const Key& key, bool partial) {
        const OwnedCell first = draw_cell(partial);
        return row_at(key, first, draw_cell(partial));
    }

    void change() {
        const Key key = draw_key();
        const Key other = mix_.key_changes ? draw_key() : key;
        const std::size_t action = draw(40);
        if (action == 39) {
            source_.truncate();
        } else if (mix_.upserts && action % 3 == 1) {
            source_.upsert(draw_row(key, !mix_.key_changes));
        } else if (!source_.table.contains(key)) {
            source_.insert(draw_row(key, false));
        } else if (action < 10) {
            source_.erase(key);
        } else if (other == key || !source_.table.contains(other)) {
            source_.update(key, draw_row(other, true), action % 2 == 0);
        } else {
            const Key spare{"spare", ""};
            source_.update(key, row_at(spare));
            source_.update(other, draw_row(key, true));
            source_.update(spare, row_at(other));
        }
    }

    Mix mix_;
    bool composite_;
    Source source_;
    Table target_;
    std::size_t rest_ = 0;
    int values_ = 0;
};

bool reduces_rightly(Mix mix) {
    return holds([mix] {
        History history{mix, *between(0, 2) == 1};
        // Shrinking drops steps. A smaller number would be no simpler a step.
        const auto number = rc::gen::noShrink(between(0, std::int64_t{1} << 40U));
        const auto steps = *rc::gen::container<std::vector<std::int64_t>>(number);
        for (const std::int64_t step : steps) history.step(step);
        history.end_piece();
    });
}

TEST(Reduction, EqualsOneByOneWithKeyChanges) { EXPECT_TRUE(reduces_rightly({.key_changes = true})); }
TEST(Reduction, EqualsOneByOneWithPartialUpserts) { EXPECT_TRUE(reduces_rightly({.upserts = true})); }
TEST(Reduction, EqualsOneByOneWithKeyChangesAndUpserts) {
    EXPECT_TRUE(reduces_rightly({.key_changes = true, .upserts = true}));
}

// The target has one row, under the key `one`.
class SmallReduction : public testing::Test {
protected:
    SmallReduction() {
        source.insert(row_at(one, value("a"), value("b")));
        source.start_piece();
        target = source.table;
    }

    const Key one{"1", ""};
    const Key two{"2", ""};
    Source source{false};
    Table target;
};

TEST_F(SmallReduction, LeavesOneOperationForEachRow) {
    for (int i = 0; i < 10; ++i) {
        source.update(one, row_at(one, value(std::to_string(i))));
        source.insert(row_at(two, value("c"), value("d")));
        source.erase(two);
    }
    const NetEffect effect = source.reduced();
    ASSERT_EQ(effect.updates.size(), 1U);
    EXPECT_EQ(cells_of(effect.updates[0].row, width), row_at(one, value("9")));
    EXPECT_EQ(effect.deletes.size() + effect.upserts.size() + effect.inserts.size(), 0U);
}

TEST_F(SmallReduction, DeletingAnUpsertSparesTheRowThatLeftItsKey) {
    source.update(one, row_at(two));
    source.upsert(row_at(one, value("c"), value("d")));
    source.erase(one);
    EXPECT_EQ(applied(target, source.reduced(), true), source.table);
}

// No NetEffect can say this, since the row may or may not be at the target.
TEST_F(SmallReduction, APartialUpsertThatMovesIsRefused) {
    source.upsert(row_at(one, value("c")));
    source.update(one, row_at(two));
    EXPECT_TRUE(refuses([&] { source.reduced(); }, ErrorKind::bug, "upsert"));
}

}  // namespace
}  // namespace tailrace
