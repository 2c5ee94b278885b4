#include "query/sql.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <gmock/gmock.h>

#include <future>
#include <map>
#include <thread>

#include "base/error_code.h"
#include "change/arrow_support.h"
#include "change/cell_notes.h"
#include "common.h"
#include "support.h"

namespace tailrace {
namespace {

// Gives `rows` again and again while `more` says so. It is told how often that has been.
Relation repeating(const Rows& rows, std::function<bool(int)> more) {
    struct Stream final : RowStream {
        Stream(Rows batch, std::function<bool(int)> goes_on) : rows(std::move(batch)), more(std::move(goes_on)) {}
        [[nodiscard]] RowSchema schema() const override { return rows->schema(); }
        Rows next() override { return more(given++) ? rows : nullptr; }
        Rows rows;
        std::function<bool(int)> more;
        int given = 0;
    };
    return {rows->schema(),
            [rows, more = std::move(more)](const std::stop_token&) { return std::make_unique<Stream>(rows, more); }};
}

Relation once(const Rows& rows) {
    return repeating(rows, [](int given) { return given == 0; });
}

Rows thousands() {
    std::string json = "[0";
    for (int i = 1; i < 5000; ++i) json += ",0";
    return numbered({{"zero", array_of(arrow::int8(), json + ']')}});
}

class Sql : public testing::Test, public SqlCatalog {
public:
    Relation rows(const std::string& name) override {
        asked.push_back(name);
        if (!relations.contains(name))
            throw Error{ErrorKind::usage, "no topic " + name, "Pick another.", error_code::not_found};
        return relations.at(name);
    }
    Relation changes(const std::string& name) override { return rows("changes of " + name); }

    std::unique_ptr<RowStream> start(std::string_view query) {
        return run_sql(query, *this, folder, stop.get_token(), memory);
    }

    // As "1|a 2|b".
    std::string answer(std::string_view query) {
        std::string text;
        for (const auto stream = start(query); const Rows batch = stream->next();) {
            must(batch->ValidateFull());
            for (std::int64_t row = 0; row < batch->num_rows(); ++row) {
                for (int i = 0; i < batch->num_columns(); ++i) {
                    text += (i > 0          ? "|"
                             : text.empty() ? ""
                                            : " ") +
                            must(batch->column(i)->GetScalar(row))->ToString();
                }
            }
        }
        return text;
    }

    testing::AssertionResult refused(std::string_view query, std::string_view phrase,
                                     ErrorKind kind = ErrorKind::usage) {
        return refuses([&] { answer(query); }, kind, phrase) << " for: " << query;
    }

    const Rows letters = numbered({{"letter", array_of(arrow::utf8(), R"(["c","a","b"])")}});
    std::map<std::string, Relation> relations{{"t", once(letters)},
                                              {"shop.public.orders", once(letters->Slice(1))},
                                              {"main.Orders", once(letters->Slice(2))},
                                              {"changes of t", once(letters->Slice(0, 1))},
                                              {"noted", once(rows_with_notes())},
                                              {"changes of noted", once(rows_with_notes())}};
    std::vector<std::string> asked;
    ScratchDirectory scratch;
    std::filesystem::path folder = scratch.path();
    std::stop_source stop;
    std::uint64_t memory = sql_memory_bytes;
};

TEST_F(Sql, ResolvesNamesThroughTheCatalog) {
    EXPECT_EQ(answer("from t;"), "0|c 1|a 2|b");
    EXPECT_EQ(answer("select 'é', orders.id from shop . public.orders where letter = 'b' -- last"), "é|2");
    EXPECT_EQ(answer(R"(select orders.id from "shop.public.orders")"), "1 2");
    EXPECT_EQ(answer(R"(select o.id from "shop"."public"."orders" o join main.Orders using (id))"), "2");
    EXPECT_EQ(answer("select a.letter, c.x from CHANGES('t') a, changes('t') c(x)"), "c|0");
    EXPECT_EQ(answer("select id from t except select id from shop.public.orders"), "0");
    EXPECT_EQ(answer("select case (select max(id) from t) when 1 then 'x' when 2 then 'y' end"), "y");
    EXPECT_EQ(answer("select column_name, column_type from (describe t)"), "id|BIGINT letter|VARCHAR");
    EXPECT_EQ(answer("select max from (summarize shop.public.orders)"), "2 b");
    EXPECT_EQ(answer("select 5e0 / 2, typeof(5e0), count(*) from range(3)"), "2.5|DOUBLE|3");
}

TEST_F(Sql, AsksOnceForEachRelation) {
    EXPECT_EQ(answer("select count(*) from t a, t b"), "9");
    EXPECT_THAT(asked, testing::ElementsAre("t"));
}

TEST_F(Sql, LetsCtesShadowWithinTheirScope) {
    EXPECT_EQ(answer("with T as (select id + 10 as id from t) from t"), "10 11 12");
    EXPECT_EQ(answer("with t as materialized (select max(id) from t) from t"), "2");
    EXPECT_EQ(answer("with a as (select max(id) from t), t as (select 7) from a, t"), "2|7");
    EXPECT_EQ(answer("select (with t as (select 7) from t), count(*) from t"), "7|3");
    EXPECT_EQ(answer("with recursive t(n) as (select 1 union all select n + 1 from t where n < 3) from t"), "1 2 3");
}

TEST_F(Sql, RunsOneSelectAndReadsNoFile) {
    for (const char* query :
         {"select 1; select 2", "copy (select 1) to 'x.csv'", "attach ':memory:' as x", "set threads = 2",
          "pragma version", "create table x (a int)", "install json", "explain select 1", "-- nothing"}) {
        EXPECT_TRUE(refused(query, "one SELECT"));
    }
    for (const char* query :
         {"from read_csv('x.csv')", "select (from read_text('x'))", "from query('select 1')", "from query_table('t')",
          "from range((select count(*) from glob('*')))", "from duckdb_settings()"}) {
        EXPECT_TRUE(refused(query, "cannot read from"));
    }
    EXPECT_TRUE(refused("from 'x.csv'", "no topic x.csv"));
    EXPECT_TRUE(refused("from information_schema.tables", "no topic"));
    EXPECT_TRUE(refused("select getenv('HOME')", "cannot call"));
    EXPECT_TRUE(refused("show tables", "SHOW"));
    EXPECT_TRUE(refused("from changes(1)", "name of one topic"));
    EXPECT_TRUE(refused("select $1", "parameters"));
    EXPECT_TRUE(refused("selec 1", "not valid SQL"));
    EXPECT_TRUE(refused("with x materialized (select 1) from x", "not valid SQL"));
    EXPECT_TRUE(refused(" Create or replace materialized view v as from t", "a view cannot be made"));
    EXPECT_EQ(error_from([&] { answer("select leter from t"); })->remedy(),
              "Did you mean 'letter'? Text goes in single quotes.");
}

TEST_F(Sql, ReadsEveryType) {
    for (const TypeSample& sample : samples_of_every_type()) {
        SCOPED_TRACE(sample.values->type()->ToString());
        relations["s"] = once(numbered({{"v", sample.values}}));
        const Rows result = start("from s where id = 1 or " + sample.third)->next();
        must(result->ValidateFull());
        EXPECT_EQ(ids_of(result), "1 2");
        if (result->column(1)->type()->Equals(sample.values->type())) {
            EXPECT_TRUE(result->column(1)->Equals(sample.values->Slice(1, 2)));
        }
    }
}

TEST_F(Sql, GivesExactTypesOrRefuses) {
    const auto stream = start("select sum(id) a, uuid() b, true c, now() d from t");
    EXPECT_EQ(stream->schema()->ToString(),
              "a: decimal128(38, 0)\nb: extension<arrow.uuid>\nc: bool\nd: timestamp[us, tz=UTC]");
    for (const char* value :
         {"170141183460469231731687303715884105727", "['12:00:00+02'::timetz]", "{a: 'infinity'::date}",
          "interval 3000000 hour", "'101'::bit", "340282366920938463463374607431768211455::uhugeint"}) {
        EXPECT_TRUE(refused(std::string{"select "} + value, "cannot hold exactly"));
    }
}

TEST_F(Sql, ComparesAZonedTimestampAsText) {
    relations["s"] = once(numbered({{"v", array_of(arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"), "[1]")}}));
    EXPECT_EQ(answer("select id from s where v::varchar <> 'x'"), "0");
}

TEST_F(Sql, ReadsOnlyTheColumnsItNeeds) {
    const Rows rows = numbered({{"fine", array_of(arrow::duration(arrow::TimeUnit::NANO), "[1]")}});
    relations["s"] = once(must(rows->SelectColumns({1, 0})));
    EXPECT_EQ(answer("select id from s"), "0");
    EXPECT_EQ(answer("select count(*) from s"), "1");
    EXPECT_TRUE(refused("from s", "microsecond"));
}

TEST_F(Sql, TellsApartNamesThatDifferInCase) {
    relations["s"] = once(numbered({{"a", array_of(arrow::int8(), "[1]")}, {"A", array_of(arrow::int8(), "[2]")}}));
    EXPECT_THAT(start("from s")->schema()->field_names(), testing::ElementsAre("id", "a", "A"));
    EXPECT_EQ(answer(R"(select "A:3" from s)"), "2");
    EXPECT_TRUE(refused(R"(select "A" from s)", "no column"));
}

TEST_F(Sql, StreamsInOrderWithoutReadingAhead) {
    relations["endless"] = repeating(thousands(), [](int) { return true; });
    const auto stream = start("select id from endless where id % 2 = 0");
    for (std::int64_t seen = 0; seen < 300'000;) {
        const Rows batch = stream->next();
        for (std::int64_t row = 0; row < batch->num_rows(); ++row, ++seen) {
            ASSERT_EQ(batch->column_data(0)->GetValues<std::int64_t>(1)[row], seen * 2 % 5000);
        }
    }
}

TEST_F(Sql, NeverPassesAFailureOffAsTheEnd) {
    relations["failing"] = repeating(thousands(), [](int given) {
        return given < 100 ? true : throw Error{ErrorKind::passing, "damaged", "Mend it.", "mine"};
    });
    EXPECT_TRUE(refused("select count(*) from failing", "damaged", ErrorKind::passing));
    const auto drain = [](RowStream& stream) {
        while (stream.next()) {
        }
    };
    const auto failing = start("from failing");
    EXPECT_EQ(error_from([&] { drain(*failing); })->code(), "mine");
    EXPECT_EQ(error_from([&] { failing->next(); })->code(), "mine");
    const auto late = start("select if(range < 900000, range, error('late')) from range(1000000)");
    EXPECT_TRUE(refuses([&] { drain(*late); }, ErrorKind::usage, "late"));
}

TEST_F(Sql, StopsWhileComputing) {
    std::promise<void> read;
    relations["s"] = repeating(letters, [&](int given) { return given == 0 && (read.set_value(), true); });
    const std::jthread stopper{[&] {
        read.get_future().wait();
        stop.request_stop();
    }};
    EXPECT_THROW(answer("select sum(hash(range + id)) from range(1000000000000), s"), Stopped);
    EXPECT_THROW(answer("select 1"), Stopped);
}

TEST_F(Sql, SpillsOnlyWhenItMustAndCleansUp) {
    memory = std::uint64_t{32} << 20U;
    const char* large = "select hash(range) h, range from range(3000000) order by h";
    EXPECT_TRUE(start("from t order by letter")->next() && std::filesystem::is_empty(folder));
    auto stream = start(large);
    EXPECT_TRUE(stream->next() && !std::filesystem::is_empty(folder));
    stream.reset();
    EXPECT_TRUE(std::filesystem::is_empty(folder));

    folder /= "no/such/folder";
    EXPECT_EQ(answer("select id from t order by letter"), "1 2 0");
    EXPECT_TRUE(refused(large, "cannot spill", ErrorKind::needs_person));
}

TEST_F(Sql, AnswersWhenAbsentAndTextCellsDoNotMatter) {
    EXPECT_EQ(answer("select op, count(*) from noted group by 1 order by 1"), "delete|1 insert|2 update|1");
    EXPECT_EQ(answer("select body from noted where op = 'insert'"), "a null");
    EXPECT_EQ(answer("select sum(amount) from changes('noted') where id <> 2"), "4.0");
    EXPECT_EQ(answer("select _before.body from noted where id = 1"), "old");
    EXPECT_EQ(answer("select id from noted where body is null and _absent is null"), "2");
    EXPECT_EQ(answer("with x as (from noted) select count(op) from x"), "4");
    EXPECT_EQ(answer("select letter from noted join t using (id) order by id"), "c a b");
}

TEST_F(Sql, PassesNotesOnThroughATopLevelStar) {
    for (const char* query : {"from noted", "select n.* from changes('noted') n where id >= 0 order by id limit 9"}) {
        const Rows rows = start(query)->next();
        EXPECT_TRUE(rows->Equals(*rows_with_notes())) << query;
        EXPECT_EQ(CellNotes(*rows, NoteColumns::of(*rows->schema())).at(2, "amount").bytes, "NaN");
    }
    EXPECT_EQ(start("select * exclude (op) from noted")->next()->num_rows(), 4);
}

TEST_F(Sql, NeverTakesAnAbsentOrTextCellForNull) {
    for (const char* query : {"select body from noted",
                              "select count(body) from changes('noted')",
                              "from noted where body is null",
                              "from noted order by 3",
                              "from noted order by all",
                              "from noted order by body",
                              "select distinct * from noted",
                              "select * exclude (_absent) from noted",
                              "select * rename (body as b) from noted",
                              "select columns('bo.*') from noted",
                              "select *, #3 from noted",
                              "select *, n::varchar from noted n",
                              "select * from noted n(a, b, c)",
                              "select * like 'b%' from noted",
                              "select _before.* from noted",
                              "select b.amount from (select _before b from noted)",
                              "select _before.body from noted",
                              "select 1 from noted a join noted b using (body)",
                              "select count(*) from noted natural join noted b",
                              "from noted union from noted",
                              "summarize noted",
                              "select id from noted where try(upper(body)) is null",
                              "select *, unnamed_query1 from changes('noted')",
                              "select *, (select count(*) from t where letter = body) from noted",
                              "select sum(amount) from noted where _absent is null"}) {
        EXPECT_TRUE(refused(query, "the answer turns on", ErrorKind::needs_person));
    }
    const Error error = *error_from([&] { answer("select max(amount) from noted"); });
    EXPECT_EQ(error.message(), "the answer turns on the value 'NaN' of 'amount', which the column's type cannot hold");
    EXPECT_EQ(error.code(), error_code::incomplete_answer);
}

}  // namespace
}  // namespace tailrace
