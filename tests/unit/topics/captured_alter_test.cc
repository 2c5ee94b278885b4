// Changes of a captured table's definition.
#include <arrow/type.h>

#include "topics/captured_fixture.h"
#include "topics/captured_values.h"

namespace tailrace {
namespace {

using testing::ElementsAre;

SchemaPtr retyped(const SchemaPtr& schema, std::size_t column, ValueType type) {
    return altered(schema, [&](TableSchema& table) { table.columns[column].type = type; });
}

TEST_F(Captured, FollowsRenamedAndDroppedColumnsById) {
    const SchemaPtr before = make_schema(1, {text, integer, text, text}, {1});
    copy(before, {{"gone", "1", "x", "y"}});
    const std::string id = topic()->id();
    const auto reader = topic()->read_from(log().end(), WithOffsets::yes);
    const SchemaPtr after = altered(before, [](TableSchema& table) {
        table.name.table = "renamed";
        std::swap(table.columns[2].name, table.columns[3].name);
        table.columns.erase(table.columns.begin());
        table.key = {0};
    });
    add(before, Op::insert, {"gone", "2", "p", "q"});
    mark(mark::TableAltered{before, after});
    add(after, Op::update, {"1", "?", "z"});
    commit();

    EXPECT_EQ(topic()->name(), "shop.public.renamed");
    EXPECT_EQ(topic()->id(), id);
    EXPECT_THAT(topic()->rows().schema->field_names(), ElementsAre("c1", "c3", "c2"));
    EXPECT_THAT(rows(), ElementsAre("2 p q", "1 x z"));
    EXPECT_THAT(lines_of(seen_by(*reader)), ElementsAre("insert gone 2 p q", "update 1 ? z"));
    EXPECT_EQ(reader->schema()->field(1)->name(), "c3");
}

TEST_F(Captured, KeepsTheValuesOfAWidenedNumber) {
    const SchemaPtr before = make_schema(1, {{ValueKind::decimal, 5, 2}, {ValueKind::decimal, 5, 2}}, {0});
    const SchemaPtr after = retyped(retyped(before, 0, {ValueKind::decimal, 9, 2}), 1, {ValueKind::decimal, 9, 2});
    const auto cents = [](int number) { return bytes_of(Int128{number}); };
    copy(before, {{cents(1), cents(-150)}, {cents(2), "~NaN"}, {cents(3), "NULL"}});
    add(before, Op::update, {cents(4), "?"}, Words{cents(1), cents(-150)});
    mark(mark::TableAltered{before, after});
    add(after, Op::update, {cents(4), "?"});
    commit();

    EXPECT_THAT(rows(), ElementsAre("0.02 ~NaN", "0.03 NULL", "0.04 -1.50"));
    EXPECT_EQ(changes().at(3), "update 0.04 -1.50 (was 0.01 -1.50)");
}

TEST_F(Captured, OldValuesOfARetypedColumnAreExactOrAbsent) {
    const SchemaPtr before = make_schema(1, {{ValueKind::int32}, integer, integer}, {0});
    const SchemaPtr after = make_schema(1, {integer, {ValueKind::decimal, 22, 3}, {ValueKind::boolean}}, {0});
    copy(before, {{bytes_of(std::int32_t{-7}), "-12", "1"}});
    mark(mark::TableStale{before->id});
    mark(mark::TableAltered{before, after});
    commit();
    EXPECT_THAT(tail(), ElementsAre("read -7 -12.000 ?"));
}

TEST(CapturedValues, WidensOnlyWhereEveryValueFits) {
    using enum ValueKind;
    const std::tuple<ValueType, ValueType, bool> cases[] = {
        {{int16}, {int32}, true},
        {{int64}, {int32}, false},
        {{int32}, {decimal, 12, 2}, true},
        {{int32}, {decimal, 11, 2}, false},
        {{decimal, 9, 0}, {int32}, true},
        {{decimal, 10, 0}, {int32}, false},
        {{decimal, 5, 2}, {int64}, false},
        {{decimal, 5, 2}, {decimal, 6, 3}, true},
        {{decimal, 5, 2}, {decimal, 5, 3}, false},
        {{decimal, 5, 2}, {decimal, 9, 1}, false},
        {{float32}, {float64}, true},
        {{int64}, {float64}, false},
        {{timestamp}, {timestamptz}, false},
    };
    for (std::size_t i = 0; const auto& [from, to, fits] : cases) EXPECT_EQ(captured::widens(from, to), fits) << i++;
}

TEST_F(Captured, RowsUnderAnotherKeyNeedACopy) {
    copy(orders, {{"1", "a"}});
    const SchemaPtr after = altered(orders, [](TableSchema& table) { table.key = {1}; });
    mark(mark::TableAltered{orders, after});
    commit();
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "does not fit"));

    begin_chunks(after);
    chunk(after, {{"1", "a"}, {"1", "b"}});
    end_chunks(after);
    add(after, Op::erase, {"?", "a"});
    commit();
    EXPECT_THAT(rows(), ElementsAre("1 b"));
}

TEST_F(Captured, NeverTakesAPassingShapeForTheTables) {
    const SchemaPtr table = with_column(orders, text, Backfill::value, "default");
    const SchemaPtr passing = altered(table, [](TableSchema& each) { each.columns[2].id = ColumnId{65538}; });
    copy(table, {});
    mark(mark::TableStale{table->id});
    commit();
    const Offset from = log().end();
    add(passing, Op::insert, {"1", "a", "x"});
    add(table, Op::insert, {"2", "b", "y"});
    commit();
    add(passing, Op::insert, {"3", "c", "z"});
    begin_chunks(table);
    chunk(table, {{"3", "c", "z"}});
    end_chunks(table);

    EXPECT_THAT(rows(), ElementsAre("3 c z"));
    EXPECT_THAT(tail(), ElementsAre("read 3 c z"));
    EXPECT_THAT(tail(from), ElementsAre("insert 3 c ?", "truncate NULL NULL NULL", "read 3 c z"));
}

TEST_F(Captured, ADroppedTableEndsItsReadersAfterItsLastChange) {
    copy(orders, {});
    const auto reader = topic()->read_from(log().end(), WithOffsets::yes);
    add(orders, Op::insert, {"1", "a"});
    mark(mark::TableDropped{orders->id});
    commit();
    EXPECT_EQ(reader->next().value().rows->num_rows(), 1);
    EXPECT_TRUE(refuses([&] { seen_by(*reader); }, ErrorKind::needs_person, "dropped at the source"));
    EXPECT_TRUE(captured_topics("shop", shared()).empty());
}

}  // namespace
}  // namespace tailrace
