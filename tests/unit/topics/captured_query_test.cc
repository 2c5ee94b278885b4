// Captured topics under the real predicates and SQL.
#include <gmock/gmock.h>

#include "topics/captured_predicate.h"
#include "topics/captured_support.h"

namespace tailrace {
namespace {

using testing::ElementsAre;

class CapturedQuery : public testing::Test, protected CapturedLog, private SqlCatalog {
protected:
    CapturedQuery() { copy(orders, {{"1", "10"}, {"2", "5.4"}, {"3", "5.0"}, {"4", "NULL"}}); }

    Words where(std::string_view condition) {
        const auto reader = topic()->read_from(Offset{}, WithOffsets::yes);
        const auto predicate = prepare_topic_predicate(condition, reader->schema());
        std::vector<SeenRow> seen;
        while (const auto piece = reader->next()) {
            const Rows kept = piece->rows ? predicate->filter(piece->rows) : nullptr;
            if (kept) append_seen(seen, kept, reader->schema());
        }
        return lines_of(seen);
    }

    Words select(std::string_view query) {
        const ScratchDirectory scratch;
        const auto stream = run_sql(query, *this, scratch.path(), {});
        std::vector<SeenRow> seen;
        while (const Rows result = stream->next()) append_seen(seen, result, stream->schema());
        return lines_of(seen);
    }

    SchemaPtr orders = altered(make_schema(1, {integer, text}, {0}),
                               [](TableSchema& table) { table.columns[1].source_type = "numeric"; });

private:
    Relation rows(const std::string& /*name*/) override { return topic()->rows(); }
    Relation changes(const std::string& /*name*/) override { return topic()->changes(); }
};

TEST_F(CapturedQuery, AFilterComparesANumericByValueAndKeepsItsText) {
    add(orders, Op::update, {"1", "5.001"}, Words{"1", "10"});
    commit();
    EXPECT_THAT(where("c1 = 5"), ElementsAre("read 3 5.0"));
    EXPECT_THAT(where("c1 > 5"), ElementsAre("read 1 10", "read 2 5.4", "update 1 5.001 (was 1 10)"));
    EXPECT_THAT(where("c1 > '6'"), ElementsAre("read 1 10"));
    EXPECT_THAT(where("c1 < _before.c1"), ElementsAre("update 1 5.001 (was 1 10)"));
    EXPECT_THAT(where("c1 is null"), ElementsAre("read 4 NULL"));
}

TEST_F(CapturedQuery, AFilterFailsOnlyIfItTurnsOnANaN) {
    add(orders, Op::insert, {"5", "NaN"});
    add(orders, Op::insert, {"~infinity", "1"});
    commit();
    EXPECT_TRUE(refuses([&] { where("c1 > 5"); }, ErrorKind::needs_person, "NaN"));
    EXPECT_TRUE(refuses([&] { where("c0 > 5"); }, ErrorKind::needs_person, "infinity"));
    EXPECT_THAT(where("_op = 'insert'"), ElementsAre("insert 5 NaN", "insert ~infinity 1"));
}

TEST_F(CapturedQuery, AKeyFindsItsChangesPastDeletesAndTruncates) {
    add(orders, Op::erase, {"2", "?"});
    truncate(orders);
    commit();
    EXPECT_THAT(where("c0 = 2"), ElementsAre("read 2 5.4", "delete 2 ? (was 2 ?)"));
    EXPECT_THAT(where("c0 = 3 or _op = 'truncate'"), ElementsAre("read 3 5.0", "truncate NULL NULL"));
    EXPECT_THAT(where("_op <> 'delete' and c1 > 6"), ElementsAre("read 1 10"));
    EXPECT_TRUE(refuses([&] { where("c1 > 6"); }, ErrorKind::needs_person, "c1"));
    EXPECT_THAT(select("select * from changes('t') where c0 = 2"), ElementsAre("read 2 5.4", "delete 2 ? (was 2 ?)"));
}

TEST_F(CapturedQuery, SqlSumsANumericUnlessOneIsNaN) {
    EXPECT_THAT(select("select sum(c1) from t where c1 > 5"), ElementsAre("15.4"));
    add(orders, Op::insert, {"5", "NaN"});
    commit();
    EXPECT_TRUE(refuses([&] { select("select sum(c1) from t"); }, ErrorKind::needs_person, "NaN"));
    EXPECT_THAT(select("select * from t where c0 = 5"), ElementsAre("5 ~NaN"));
}

}  // namespace
}  // namespace tailrace
