#include "pipeline/verify.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "base/text.h"
#include "change/frame.h"
#include "common.h"
#include "log/local_log.h"

namespace tailrace {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Outcome = TableVerdict::Outcome;

// The stream leaves the body out of a keyed table's updates, as Postgres does with a large value.
struct Item {
    std::string id;
    std::string count;
    std::string body;

    bool operator==(const Item&) const = default;
};

struct Write {
    std::optional<Item> before;
    std::optional<Item> after;
};

// A source, its log, and a target that is always some way behind. Write N is entry N + 1 and transaction N.
class Replicas {
public:
    explicit Replicas(KeyKind key_kind, int rows = 300) : has_key_(key_kind == KeyKind::strict) {
        TableSchema schema{.id = TableId{1}, .name = {"public", "items"}, .key_kind = key_kind};
        for (const char* name : {"id", "count", "body"})
            schema.columns.push_back({.id = ColumnId(schema.columns.size() + 1), .name = name});
        if (has_key_) schema.key = {0};
        schema_ = std::make_shared<const TableSchema>(std::move(schema));
        frame_.add(mark::TableDefined{schema_});
        end_entry();
        for (int id = 0; id < rows; ++id) source.push_back({std::to_string(id), "0", "body"});
        target = source;
    }

    void write(const Write& change) {
        play(change, source);
        frame_.begin({std::to_string(writes_.size())});
        const Op op = !change.before ? Op::insert : change.after ? Op::update : Op::erase;
        BatchBuilder& batch = frame_.add(schema_, op, 0);
        fill(batch.columns(), change.after.value_or(change.before.value_or(Item{})), has_key_ && op != Op::insert);
        if (op == Op::update && (!has_key_ || change.before->id != change.after->id))
            fill(batch.add_before(), *change.before, has_key_);
        end_entry();
        writes_.push_back(change);
    }
    void count_up(std::size_t row) {
        const Item before = source.at(row);
        write({before, Item{before.id, std::to_string(writes_.size() + 1), before.body}});
    }

    TableVerdict verify(Repair repair = Repair::no) {
        Source at_source{*this};
        Target at_target{*this};
        const auto catch_up = [this] {
            load();
            deliver();
        };
        const auto copy = [this](const CopyRequest& request) { copy_rows(copies.emplace_back(request).keys); };
        return tailrace::verify({"mirror", log_.get(), &at_source, &at_target, catch_up, copy}, repair).at(0);
    }

    std::vector<Item> source;
    std::vector<Item> target;
    std::function<void()> load = [] {};  // Runs between any two steps.
    bool knows_what_it_sees = true;
    bool shows_commits = true;
    VerifyTarget::Holding holding{VerifyTarget::Holding::State::current};
    std::vector<CopyRequest> copies;

private:
    template <typename Base>
    class Side : public Base {
    public:
        Side(Replicas& replicas, const std::vector<Item>& rows) : both(replicas), rows_(rows) {}

        std::string native_hash() override { return {}; }
        std::uint64_t open_table(const SchemaPtr&) override { return rows_.size() * 8; }
        std::vector<BucketSum> sum_buckets(const Hashing& hashing) override {
            std::vector<BucketSum> sums(hashing.buckets);
            for (const Item& row : rows_) {
                BucketSum& sum = sums[bucket_of(row, hashing)];
                sum = {sum.rows + 1, sum.hashes + std::hash<std::string>{}(text_of(row))};
            }
            return sums;
        }
        void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                          const std::function<void(ListedRow)>& receive) override {
            for (const Item& row : rows_) {
                if (wanted[bucket_of(row, hashing)]) receive({key_of(row), std::hash<std::string>{}(text_of(row))});
            }
        }

    protected:
        void find(std::span<const KeyText> keys, FoundRows& found) const {
            for (const Item& row : rows_) {
                if (std::ranges::contains(keys, key_of(row))) fill(found.add_row(key_of(row), 0), row, false);
            }
        }

        Replicas& both;

    private:
        static std::string text_of(const Item& row) { return row.id + "," + row.count + "," + row.body; }
        [[nodiscard]] KeyText key_of(const Item& row) const { return {both.has_key_ ? row.id : text_of(row)}; }
        [[nodiscard]] std::size_t bucket_of(const Item& row, const Hashing& hashing) const {
            return std::hash<std::string>{}(key_of(row)[0]) % hashing.buckets;
        }

        const std::vector<Item>& rows_;
    };

    struct Source final : Side<VerifySource> {
        explicit Source(Replicas& replicas) : Side(replicas, replicas.source) {}

        std::uint64_t open_table(const SchemaPtr& schema) override {
            both.load();
            return Side::open_table(schema);
        }
        bool wait_for_commits() override {
            both.load();
            return both.shows_commits;
        }
        Sees read_rows(const Hashing&, std::span<const KeyText> keys, FoundRows& rows) override {
            find(keys, rows);
            if (!both.knows_what_it_sees) return {};
            return [seen = both.writes_.size()](const Transaction& each) { return std::stoul(each.id) < seen; };
        }
        [[nodiscard]] std::string show(ValueType, const Cell& cell) const override { return std::string(cell.bytes); }
    };

    struct Target final : Side<VerifyTarget> {
        explicit Target(Replicas& replicas) : Side(replicas, replicas.target) {}

        Holding holding(const TableSchema&) override { return both.holding; }
        Offset read_rows(const Hashing&, std::span<const KeyText> keys, FoundRows& rows) override {
            both.load();
            find(keys, rows);
            return Offset{both.delivered_ + 1};
        }
    };

    static void fill(std::span<ColumnBuilder> columns, const Item& row, bool without_body) {
        columns[0].add_bytes(row.id);
        columns[1].add_bytes(row.count);
        columns[2].add(without_body ? Cell{CellState::absent} : Cell{CellState::value, row.body});
    }

    void play(const Write& change, std::vector<Item>& rows) const {
        if (!change.before) return rows.push_back(*change.after);
        const auto row =
            has_key_ ? std::ranges::find(rows, change.before->id, &Item::id) : std::ranges::find(rows, *change.before);
        if (!change.after) {
            rows.erase(row);
        } else {
            *row = {change.after->id, change.after->count, row->body};
        }
    }

    void deliver() {
        for (; delivered_ < writes_.size(); ++delivered_) play(writes_[delivered_], target);
    }

    void copy_rows(const std::vector<KeyText>& keys) {
        deliver();
        const auto is_wanted = [&](const Item& row) {
            return keys.empty() || std::ranges::contains(keys, KeyText{row.id});
        };
        std::erase_if(target, is_wanted);
        std::ranges::copy_if(source, std::back_inserter(target), is_wanted);
    }

    void end_entry() {
        writer_->append(frame_.finish_entry({"here"}).view(), true, wall_time());
        writer_->sync();
    }

    const bool has_key_;
    SchemaPtr schema_;
    ScratchDirectory directory_;
    const std::unique_ptr<Log> log_ = open_local_log(directory_.path() / "log");
    const std::unique_ptr<LogWriter> writer_ = log_->open_writer();
    FrameBuilder frame_;
    std::vector<Write> writes_;
    std::size_t delivered_ = 0;
};

std::vector<std::string> named(const TableVerdict& verdict) {
    constexpr std::array<const char*, 4> kinds{"missing ", "extra ", "changed ", "undecided "};
    std::vector<std::string> lines;
    lines.reserve(verdict.differences.size());
    for (const Difference& each : verdict.differences) {
        lines.push_back(kinds.at(std::to_underlying(each.kind)) + join(each.shown, ",") +
                        (each.columns.empty() ? "" : " in " + join(each.columns)));
    }
    return lines;
}

void spoil_three_rows(Replicas& replicas) {
    replicas.target[100].count = "wrong";
    replicas.target[200] = {"999", "0", "body"};
}

// The first ten rows count up, move to new keys, and come and go.
void churn(Replicas& replicas, std::mt19937_64& random) {
    const std::size_t row = random() % 10;
    replicas.count_up(0);
    const Item before = replicas.source[row];
    replicas.write({before, Item{"moved " + std::to_string(random()), before.count, before.body}});
    const Item visitor{"visitor", "0", "body"};
    const bool is_there = std::ranges::contains(replicas.source, visitor);
    replicas.write(is_there ? Write{visitor, {}} : Write{{}, visitor});
}

TEST(Verify, NamesJustTheRowsThatDifferUnderLoad) {
    for (const bool knows_what_it_sees : {true, false}) {
        Replicas replicas{KeyKind::strict};
        std::mt19937_64 random{test_seed()};
        replicas.knows_what_it_sees = knows_what_it_sees;
        replicas.load = [&] { churn(replicas, random); };
        EXPECT_THAT(named(replicas.verify()), IsEmpty());
        spoil_three_rows(replicas);
        EXPECT_THAT(named(replicas.verify()), ElementsAre("changed 100 in count", "missing 200", "extra 999"));
    }
}

TEST(Verify, FindsAWrongCellInARowThatNeverHoldsStill) {
    Replicas replicas{KeyKind::strict};
    replicas.load = [&] { replicas.count_up(7); };
    EXPECT_EQ(replicas.verify().outcome, Outcome::equal);
    replicas.target[7].body = "wrong";
    EXPECT_THAT(named(replicas.verify()), ElementsAre("changed 7 in body"));
}

TEST(Verify, CountsRowsWithoutAKeyWhileEqualOnesArrive) {
    Replicas replicas{KeyKind::none};
    const Item same = replicas.source[7];
    replicas.load = [&] { replicas.write({{}, same}); };
    EXPECT_EQ(replicas.verify().outcome, Outcome::equal);
    replicas.target.erase(replicas.target.begin() + 7);
    EXPECT_THAT(named(replicas.verify()), ElementsAre("missing 7,0,body"));

    replicas.knows_what_it_sees = false;
    EXPECT_THAT(named(replicas.verify()), ElementsAre("undecided 7,0,body"));
}

TEST(Verify, DoesNotDecideWhileTheSourceHidesACommit) {
    Replicas replicas{KeyKind::strict};
    replicas.shows_commits = false;
    replicas.target[7].count = "1";
    const TableVerdict verdict = replicas.verify();
    EXPECT_EQ(verdict.outcome, Outcome::undecided);
    EXPECT_FALSE(verdict.is_right());
}

TEST(Verify, RepairsJustTheKeysThatDiffer) {
    Replicas replicas{KeyKind::strict};
    spoil_three_rows(replicas);
    EXPECT_EQ(replicas.verify(Repair::yes).outcome, Outcome::repaired);
    ASSERT_EQ(replicas.copies.size(), 1);
    EXPECT_EQ(replicas.copies[0].sink, "mirror");
    EXPECT_THAT(replicas.copies[0].keys, ElementsAre(KeyText{"100"}, KeyText{"200"}, KeyText{"999"}));
}

TEST(Verify, CopiesTheTableWhenThereAreMoreKeysThanItNames) {
    Replicas replicas{KeyKind::strict, most_keys_named + 1};
    replicas.target.clear();
    const TableVerdict verdict = replicas.verify(Repair::yes);
    EXPECT_EQ(verdict.outcome, Outcome::repaired);
    EXPECT_EQ(verdict.differences.size(), most_keys_named);
    EXPECT_TRUE(verdict.has_more);
    EXPECT_THAT(replicas.copies.at(0).keys, IsEmpty());
}

TEST(Verify, DoesNotCallARepairThatWasUndoneARepair) {
    Replicas replicas{KeyKind::strict};
    replicas.load = [&] { std::ranges::find(replicas.target, "7", &Item::id)->body = "wrong"; };
    EXPECT_EQ(replicas.verify(Repair::yes).outcome, Outcome::different);
}

TEST(Verify, SaysThatATableBeingCopiedWasNotCompared) {
    Replicas replicas{KeyKind::strict};
    replicas.holding.state = VerifyTarget::Holding::State::copying;
    const TableVerdict verdict = replicas.verify();
    EXPECT_EQ(verdict.outcome, Outcome::not_compared);
    EXPECT_EQ(verdict.notes.at(0).message, "it is being copied, or waits for that");
}

}  // namespace
}  // namespace tailrace
