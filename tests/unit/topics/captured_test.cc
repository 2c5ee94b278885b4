#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <gmock/gmock.h>

#include <cmath>

#include "topics/captured_fixture.h"
#include "topics/captured_values.h"

namespace tailrace {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

TEST_F(Captured, ListsTheTablesByName) {
    EXPECT_THAT(captured_topics("shop", shared()), IsEmpty());
    copy(orders, {});
    copy(make_schema(3, {}), {});
    start_segment();
    copy(altered(make_schema(2, {text}), [](TableSchema& table) { table.name.table = "A b"; }), {});
    mark(mark::TableRemoved{TableId{3}});
    commit();

    const auto topics = captured_topics("shop", shared());
    ASSERT_EQ(topics.size(), 2U);
    EXPECT_EQ(topics[0].topic->name(), "shop.public.\"A b\"");
    EXPECT_THAT(topics[0].key, IsEmpty());
    EXPECT_EQ(topics[1].topic->name(), "shop.public.t1");
    EXPECT_THAT(topics[1].key, ElementsAre("c0"));
    EXPECT_THAT(topics[1].topic->columns()->field_names(), ElementsAre("c0", "c1"));
    EXPECT_NE(topics[0].topic->id(), topics[1].topic->id());
}

TEST_F(Captured, GivesARowForEachChange) {
    copy(orders, {{"1", "a"}});
    add(orders, Op::insert, {"2", "NULL"});
    add(orders, Op::update, {"1", "?"});
    add(orders, Op::update, {"3", "?"}, Words{"1", "?"});
    add(orders, Op::update, {"3", "?"}, Words{"3", "a"});
    add(orders, Op::upsert, {"~infinity", "b"});
    add(orders, Op::erase, {"2", "?"});
    truncate(orders);
    commit();

    const Words expected{"read 1 a",
                         "insert 2 NULL",
                         "update 1 ?",
                         "update 3 ? (was 1 ?)",
                         "update 3 a (was 3 a)",
                         "upsert ~infinity b",
                         "delete 2 ? (was 2 ?)",
                         "truncate NULL NULL"};
    EXPECT_EQ(tail(), expected);
    EXPECT_EQ(changes(), expected);
}

TEST_F(Captured, DescribesAChangeAndItsEntry) {
    copy(orders, {});
    const Offset entry = log().end();
    add(orders, Op::insert, {"1", "a"});
    cut();
    add(make_schema(2, {integer}), Op::insert, {"5"});
    commit();

    const auto reader = topic()->read_from(entry, WithOffsets::no);
    const TopicPiece first = reader->next().value();
    EXPECT_THAT(first.rows->schema()->field_names(),
                ElementsAre("c0", "c1", "_op", "_offset", "_time", "_txn", "_before", "_absent", "_text"));
    EXPECT_EQ(must(first.rows->GetColumnByName("_offset")->GetScalar(0))->ToString(), "4");
    EXPECT_EQ(must(first.rows->GetColumnByName("_time")->GetScalar(0))->ToString(), "1970-01-01 00:00:01.000000Z");
    EXPECT_EQ(must(first.rows->GetColumnByName("_txn")->GetScalar(0))->ToString(), "1");
    EXPECT_FALSE(first.ends_entry);
    const TopicPiece last = reader->next().value();
    EXPECT_EQ(last.rows, nullptr);
    EXPECT_TRUE(last.ends_entry);
    EXPECT_EQ((Cursor{log().id(), last.epoch, next(last.offset)}), log().cursor_at(log().end()));
    EXPECT_FALSE(reader->next());
}

TEST_F(Captured, MakesWayForColumnsNamedLikeItsOwn) {
    copy(altered(make_schema(1, {text, text, text}),
                 [](TableSchema& table) {
                     table.columns[0].name = "_OP";
                     table.columns[1].name = "_text";
                     table.columns[2].name = "_before._text";
                 }),
         {});
    EXPECT_THAT(topic()->changes().schema->field_names(),
                ElementsAre("_OP", "_text", "_before._text", "__op", "_offset", "_time", "_txn", "__before", "_absent",
                            "__text"));
}

TEST_F(Captured, GivesEveryTypeWhetherSharedOrRebuilt) {
    using enum ValueKind;
    std::vector<ValueType> types{integer};
    for (const ValueKind kind : {boolean, int16, int32, float32, float64, decimal, date, time, timestamp, timestamptz,
                                 interval, uuid, binary, string}) {
        types.push_back(kind == decimal ? ValueType{kind, 5, 2} : ValueType{kind});
    }
    const auto row = [&](const char* key) {
        Words words{key};
        for (const ValueType type : std::span{types}.subspan(1)) {
            words.push_back("\1" + std::string(std::max<std::size_t>(type.width(), 1) - 1, '\0'));
        }
        return words;
    };
    const SchemaPtr table = make_schema(1, types, {0});
    copy(table, {row("1"), row("2")});
    const std::vector<SeenRow> shared = seen_in(topic()->rows());
    add(table, Op::erase, row("2"));
    commit();

    EXPECT_EQ(topic()->columns()->field(12)->type()->ToString(), "extension<arrow.uuid>");
    EXPECT_EQ(shared.at(0).row[6], "0.01");
    EXPECT_THAT(seen_in(topic()->rows()), ElementsAre(shared.at(0)));
    EXPECT_EQ(seen_in(topic()->changes()).back().before, shared.at(1).row);
}

TEST_F(Captured, ReadsATableWithoutColumns) {
    const SchemaPtr table = make_schema(1, {});
    copy(table, {{}, {}, {}});
    add(table, Op::erase, {});
    commit();
    EXPECT_EQ(rows().size(), 2U);
    EXPECT_THAT(changes(), ElementsAre("read ", "read ", "read ", "delete "));
}

TEST_F(Captured, ACopyThatReplacesRowsBeginsWithATruncate) {
    copy(orders, {{"1", "a"}});
    mark(mark::TableStale{orders->id});
    add(orders, Op::insert, {"2", "stale"});
    begin_copy(orders, {{"3", "abandoned"}});
    add(orders, Op::insert, {"4", "stale"});
    commit();
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "being copied"));
    copy(orders, {{"5", "b"}});

    EXPECT_THAT(tail(),
                ElementsAre("read 1 a", "truncate NULL NULL", "read 3 abandoned", "truncate NULL NULL", "read 5 b"));
    EXPECT_THAT(rows(), ElementsAre("5 b"));
}

TEST_F(Captured, ALaterTablesFirstCopyHasNoTruncate) {
    copy(make_schema(2, {integer}), {{"9"}});
    copy(orders, {{"1", "a"}});
    EXPECT_THAT(tail(), ElementsAre("read 1 a"));
}

TEST_F(Captured, AReaderMovesToANewerDefinition) {
    copy(orders, {{"1", "a"}});
    const auto reader = topic()->read_from(Offset{}, WithOffsets::yes);
    const RowSchema first = reader->schema();
    mark(mark::TableDefined{orders, 0, "another note"});
    add(orders, Op::insert, {"2", "b"});
    commit();
    EXPECT_THAT(lines_of(seen_by(*reader)), ElementsAre("read 1 a", "insert 2 b"));
    EXPECT_EQ(reader->schema(), first);

    const SchemaPtr wider = with_column(with_column(orders, integer, Backfill::value, "7"), text, Backfill::unknown);
    add(orders, Op::erase, {"2", "?"});
    mark(mark::TableDefined{wider, 2});
    add(wider, Op::insert, {"3", "c", "8", "d"});
    commit();
    EXPECT_THAT(lines_of(seen_by(*reader)), ElementsAre("delete 2 ? (was 2 ?)", "insert 3 c 8 d"));
    EXPECT_EQ(must(reader->schema()->field(2)->metadata()->Get("tailrace.backfill")), "7");
    EXPECT_EQ(tail().front(), "read 1 a 7 ?");
    EXPECT_THAT(rows(), ElementsAre("1 a 7 ?", "3 c 8 d"));
}

TEST_F(Captured, ATableThatLeavesTheLogEndsItsReadersUntilItIsBack) {
    copy(orders, {{"1", "a"}});
    const auto old_topic = topic();
    const auto reader = old_topic->read_from(log().end(), WithOffsets::yes);
    mark(mark::TableRemoved{orders->id});
    commit();
    EXPECT_TRUE(refuses([&] { seen_by(*reader); }, ErrorKind::needs_person, "no longer captured"));
    EXPECT_TRUE(refuses([&] { std::ignore = old_topic->rows(); }, ErrorKind::needs_person, "no longer captured"));

    copy(make_schema(1, {integer, integer}, {0}), {{"2", "5"}});
    EXPECT_THAT(lines_of(seen_by(*reader)), ElementsAre("truncate NULL NULL", "read 2 5"));
    EXPECT_THAT(tail(), ElementsAre("read 1 ?", "truncate NULL NULL", "read 2 5"));
    EXPECT_THAT(rows(), ElementsAre("2 5"));
}

TEST_F(Captured, CarriesAbsentCellsAcrossKeys) {
    copy(orders, {{"7", "long"}});
    add(orders, Op::update, {"8", "?"}, Words{"7", "?"});
    add(orders, Op::insert, {"7", "other"});
    add(orders, Op::update, {"8", "?"});
    commit();
    EXPECT_THAT(rows(), UnorderedElementsAre("7 other", "8 long"));
}

TEST_F(Captured, RowsHaveNotesOnlyWhileACellNeedsThem) {
    copy(orders, {{"1", "a"}, {"~infinity", "b"}});
    EXPECT_THAT(topic()->rows().schema->field_names(), ElementsAre("c0", "c1", "_absent", "_text"));
    add(orders, Op::erase, {"~infinity", "?"});
    add(orders, Op::update, {"1", "?"});
    commit();
    EXPECT_THAT(topic()->rows().schema->field_names(), ElementsAre("c0", "c1"));
}

TEST_F(Captured, EveryNaNIsTheSameKey) {
    const SchemaPtr table = make_schema(1, {{ValueKind::float64}}, {0});
    copy(table, {{bytes_of(-std::nan(""))}});
    add(table, Op::erase, {bytes_of(std::nan(""))});
    commit();
    EXPECT_THAT(rows(), IsEmpty());
}

TEST_F(Captured, RelationsStayAsOfTheirMoment) {
    copy(orders, {{"1", "a"}});
    const auto lasting = topic();
    const auto for_query = captured_topics_for_query("shop", shared(), {}).at(0).topic;
    const Relation before = lasting->rows();
    const Relation changes_before = lasting->changes();
    add(orders, Op::update, {"1", "b"});
    commit();

    EXPECT_THAT(lines_of(seen_in(before)), ElementsAre("1 a"));
    EXPECT_THAT(lines_of(seen_in(changes_before)), ElementsAre("read 1 a"));
    EXPECT_THAT(lines_of(seen_in(for_query->rows())), ElementsAre("1 a"));
    EXPECT_THAT(lines_of(seen_in(lasting->rows())), ElementsAre("1 b"));
}

TEST_F(Captured, RefusesAChangeThatFindsNoRow) {
    copy(orders, {{"1", "a"}});
    add(orders, Op::update, {"2", "b"});
    commit();
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "does not fit"));
}

TEST_F(Captured, RefusesADeleteThatFindsNoCopyOfItsRow) {
    const SchemaPtr keyless = make_schema(1, {integer});
    copy(keyless, {{"1"}});
    add(keyless, Op::erase, {"1"});
    add(keyless, Op::erase, {"1"});
    commit();
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "does not fit"));
}

TEST_F(Captured, AnInsertOnlyTableHasChangesButNoCurrentRows) {
    copy(altered(make_schema(1, {integer}), [](TableSchema& table) { table.inserts_only = true; }), {{"1"}});
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "only its inserts"));
    EXPECT_THAT(changes(), ElementsAre("read 1"));
}

TEST_F(Captured, RefusesWhatRetentionHasFreed) {
    copy(orders, {{"1", "a"}});
    start_segment();
    add(orders, Op::insert, {"2", "b"});
    commit();
    const Relation old_rows = topic()->rows();
    const Relation old_changes = topic()->changes();
    const auto reader = topic()->read_from(Offset{}, WithOffsets::yes);
    free_old_segments();

    EXPECT_TRUE(is_incomplete([&] { rows(); }, "freed its table's copy"));
    EXPECT_TRUE(is_incomplete([&] { changes(); }, "before offset 5"));
    EXPECT_TRUE(is_incomplete([&] { seen_in(old_rows); }, "retention has freed"));
    EXPECT_TRUE(is_incomplete([&] { seen_in(old_changes); }, "retention has freed"));
    EXPECT_EQ(error_from([&] { reader->next(); }).value().code(), error_code::offset_out_of_range);
    EXPECT_THAT(tail(log().begin()), ElementsAre("insert 2 b"));

    truncate(orders);
    add(orders, Op::insert, {"3", "c"});
    commit();
    EXPECT_THAT(rows(), ElementsAre("3 c"));
}

TEST_F(Captured, HonoursAStop) {
    copy(orders, {{"1", "a"}});
    std::stop_source stop;
    const auto for_query = captured_topics_for_query("shop", shared(), stop.get_token()).at(0).topic;
    stop.request_stop();
    EXPECT_THROW(std::ignore = for_query->rows(), Stopped);
    EXPECT_THROW(topic()->rows().scan(stop.get_token())->next(), Stopped);
    EXPECT_THROW(topic()->changes().scan(stop.get_token())->next(), Stopped);
}

TEST_F(Captured, SqlSeesANumericAsADecimal) {
    copy_numbers({"10", "-9.5", "NULL"});
    add(orders, Op::update, {"0", "0.25"}, Words{"0", "10.125"});
    commit();
    EXPECT_EQ(topic()->rows().schema->ToString(), "c0: int64\nc1: decimal128(12, 2)");
    EXPECT_THAT(rows(), ElementsAre("1 -9.50", "2 NULL", "0 0.25"));
    EXPECT_EQ(changes().back(), "update 0 0.250 (was 0 10.125)");
    EXPECT_EQ(tail().front(), "read 0 10");
}

TEST_F(Captured, ANumericThatTheDecimalCannotHoldIsText) {
    const std::string digits(36, '9');
    copy_numbers({"NaN", digits, "0.125", "1.500", digits + "000"});
    EXPECT_THAT(rows(), ElementsAre("0 ~NaN", "1 " + digits + ".00", "2 ~0.125", "3 1.50", "4 ~" + digits + "000"));
}

TEST(CapturedValues, KnowsANumericThroughItsDomains) {
    using enum TypeDefinition::Kind;
    const TableSchema table{.types = {{domain, "public", "Amount", "numeric(50,2)"},
                                      {domain, "public", "price", "public.\"Amount\""},
                                      {domain, "public", "label", "text"}}};
    for (const char* type : {"numeric", "numeric(5,-2)", "public.price"}) {
        EXPECT_TRUE(captured::is_number_as_string({.source_type = type}, table)) << type;
    }
    for (const char* type : {"numeric[]", "numeric(50,2)[]", "public.price[]", "public.label", "text"}) {
        EXPECT_FALSE(captured::is_number_as_string({.source_type = type}, table)) << type;
    }
}

TEST(CapturedValues, ReadsABackfillExactlyOrKeepsItsText) {
    using enum ValueKind;
    const std::tuple<ValueType, std::string, std::optional<std::string>> cases[] = {
        {{boolean}, "t", "\1"},
        {{int16}, "-3", bytes_of(std::int16_t{-3})},
        {{float32}, "0.1", bytes_of(0.1F)},
        {{float64}, "-Infinity", bytes_of(-HUGE_VAL)},
        {{decimal, 5, 2}, "-1.50", bytes_of(Int128{-150})},
        {{decimal, 5, 2}, "NaN", {}},
        {{date}, "1969-12-31", bytes_of(std::int32_t{-1})},
        {{date}, "0044-03-15 BC", {}},
        {{time}, "00:00:01.5", bytes_of(std::int64_t{1'500'000})},
        {{time}, "24:00:00", {}},
        {{timestamp}, "1970-01-01 00:00:00.25", bytes_of(std::int64_t{250'000})},
        {{timestamptz}, "1970-01-01 00:00:02+00", bytes_of(std::int64_t{2'000'000})},
        {{timestamptz}, "infinity", {}},
        {{interval}, "-1 years -2 mons +3 days -100:00:00.5", bytes_of(IntervalValue{-14, 3, -360'000'500'000'000})},
        {{interval}, "infinity", {}},
        {{uuid}, "61616161-6161-6161-6161-616161616161", std::string(16, 'a')},
        {{binary}, "\\x41ff", "A\xff"},
        {{string}, "", ""},
    };
    for (const auto& [type, printed, bytes] : cases) {
        const captured::KeptCell cell =
            captured::backfill_of({.type = type, .backfill = Backfill::value, .backfill_text = printed});
        EXPECT_EQ(cell.state, bytes ? CellState::value : CellState::text) << printed;
        EXPECT_EQ(cell.bytes, bytes.value_or(printed)) << printed;
    }
}

}  // namespace
}  // namespace tailrace
