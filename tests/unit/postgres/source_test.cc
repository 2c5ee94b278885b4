// What the source reads from outside: addresses, positions, pgoutput's messages and the catalog.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <sstream>

#include "base/encoding.h"
#include "common.h"
#include "connectors/postgres/address.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/source_drift.h"

namespace tailrace::postgres {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::MatchesRegex;

TEST(Addresses, AreLabelledWithoutUserOrPassword) {
    for (const char* text : {"postgres://app:p%40ss@db:6432/shop", "postgresql://db:6432/shop?user=app&password=x",
                             "host=db port=6432 dbname=shop user=app password='a b'"}) {
        EXPECT_TRUE(Address::recognises(text));
        EXPECT_EQ(Address{text}.label(), "postgres://db:6432/shop");
        EXPECT_EQ(Address{text}.database(), "shop");
    }
    for (const char* text : {"", "shop", "mysql://db/shop?a=b", "=x"}) EXPECT_FALSE(Address::recognises(text)) << text;
}

TEST(Addresses, NeverEchoAPasswordWhateverItHolds) {
    for (char odd = ' '; odd <= '~'; ++odd) {
        const std::string password = "hunter"s + odd + "swordfish";
        for (const std::string& text :
             {"postgres://app:" + password + "@db/shop", "postgres://app:" + password + "@db:port/shop",
              "postgres://db/shop?password=" + password, "host=db password=" + password, "password='" + password}) {
            std::string shown;
            const std::optional<Error> error = error_from([&] {
                const Address address{text};
                shown = address.label() + address.database();
            });
            if (error) shown = error->message() + error->remedy();
            EXPECT_TRUE(!error || error->kind() == ErrorKind::usage) << text;
            EXPECT_FALSE(shown.contains("hunter") || shown.contains("swordfish")) << text << " shows " << shown;
        }
    }
}

TEST(Positions, AnLsnIsWrittenAsPostgresDoes) {
    EXPECT_EQ(to_text(Lsn{0x16'0000'0B37}), "16/B37");
    EXPECT_EQ(parse_lsn("16/B37"), Lsn{0x16'0000'0B37});
    EXPECT_EQ(parse_lsn("FFFFFFFF/FFFFFFFF"), Lsn{std::numeric_limits<std::uint64_t>::max()});
    for (const char* text : {"16", "16/", "/1", "G/1", "1/100000000", "1/2/3", "-1/0"}) {
        EXPECT_TRUE(refuses([&] { parse_lsn(text); }, ErrorKind::needs_person, "malformed")) << text;
    }
}

TEST(Positions, ComeBackWholeAndShowTheirLsn) {
    for (const WalPosition& position :
         {WalPosition{Lsn{0x1'0000'0010}, 3, {Lsn{0xFFFF'FFF0}, 0xFFFF'FFFF, -5}},
          WalPosition{Lsn{std::numeric_limits<std::uint64_t>::max()}, 1, {}}, WalPosition::after_copy(Lsn{40}, 2)}) {
        const WalPosition decoded = WalPosition::decode(position.encode());
        EXPECT_EQ(decoded.lsn, position.lsn);
        EXPECT_EQ(decoded.timeline, position.timeline);
        EXPECT_TRUE(decoded.last_commit == position.last_commit);
        EXPECT_EQ(position.encode().display(), to_text(position.lsn));
    }
    EXPECT_EQ(WalPosition::decode({}).lsn, Lsn{});
    EXPECT_TRUE(refuses([] { WalPosition::decode({"0/28 1 0"}); }, ErrorKind::needs_person, "malformed"));
}

template <std::size_t bytes>
std::string big_endian(std::uint64_t value) {
    std::string text(bytes, '\0');
    for (std::size_t i = bytes; i > 0; --i, value >>= 8U) text[i - 1] = static_cast<char>(value);
    return text;
}

std::string sized(const std::string& text) { return big_endian<4>(text.size()) + text; }

std::string describe(const std::vector<WireCell>& cells) {
    std::string text;
    for (const WireCell& cell : cells) {
        if (cell.kind == WireCell::Kind::text) text += " '" + std::string(cell.text) + "'";
        if (cell.kind == WireCell::Kind::null) text += " null";
        if (cell.kind == WireCell::Kind::unchanged) text += " unchanged";
    }
    return text;
}

// Every field of a message in words. It is read from a copy of exactly its size, for the address sanitizer.
std::string describe(std::string_view message, RowMessage& row) {
    const std::vector<char> bytes(message.begin(), message.end());
    WireReader in{{bytes.data(), bytes.size()}};
    std::ostringstream out;
    switch (const char type = in.letter()) {
        case 'B': {
            const CommitId commit = read_begin(in);
            out << to_text(commit.lsn) << " at " << commit.time << " xid " << commit.xid;
            break;
        }
        case 'C': out << to_text(read_commit(in)); break;
        case 'R': {
            const RelationMessage relation = read_relation(in);
            out << relation.oid << ' ' << relation.name.display() << ' ' << relation.identity;
            for (const auto& column : relation.columns) {
                out << ", " << column.name << (column.in_identity ? " key " : " ") << column.type << ' '
                    << column.modifier;
            }
            break;
        }
        case 'T':
            for (const Oid relation : read_truncate(in)) out << relation << ';';
            break;
        case 'M': {
            const LogicalMessage logical = read_logical_message(in);
            out << logical.transactional << ' ' << to_text(logical.end) << ' ' << logical.prefix << ' '
                << logical.content;
            break;
        }
        default:
            read_row(type, in, row);
            out << row.relation;
            if (row.old == RowMessage::Old::key) out << " key" << describe(row.old_cells);
            if (row.old == RowMessage::Old::whole) out << " old" << describe(row.old_cells);
            if (type != 'D') out << " new" << describe(row.new_cells);
    }
    return out.str();
}

std::vector<std::pair<std::string, std::string>> messages() {
    const std::string oid = big_endian<4>(4'000'000'000);
    const std::string lsn = big_endian<8>(0x1'0000'00A0);
    const std::string key = big_endian<2>(2) + "t" + sized("1") + "n";
    const std::string row = big_endian<2>(2) + "u" + "t" + sized("");
    const std::string columns = big_endian<2>(2) + "\1id\0"s + big_endian<4>(23) + big_endian<4>(0xFFFF'FFFF) +
                                "\0name\0"s + big_endian<4>(1043) + big_endian<4>(14);
    return {
        {"B" + lsn + big_endian<8>(77) + oid, "1/A0 at 77 xid 4000000000"},
        // Without the time that ends it, which is not read.
        {"C\0"s + big_endian<8>(1) + lsn, "1/A0"},
        {"R" + oid + "public\0Items\0d"s + columns, "4000000000 public.\"Items\" d, id key 23 -1, name 1043 14"},
        {"I" + oid + "N" + key, "4000000000 new '1' null"},
        {"U" + oid + "K" + key + "N" + row, "4000000000 key '1' null new unchanged ''"},
        {"U" + oid + "O" + key + "N" + row, "4000000000 old '1' null new unchanged ''"},
        {"U" + oid + "N" + row, "4000000000 new unchanged ''"},
        {"D" + oid + "K" + key, "4000000000 key '1' null"},
        {"T" + big_endian<4>(2) + "\3" + oid + big_endian<4>(9), "4000000000;9;"},
        {"M\1" + lsn + "outbox\0"s + sized("hello"), "1 1/A0 outbox hello"},
    };
}

TEST(Pgoutput, ReadsEveryField) {
    RowMessage reused;
    for (const auto& [message, meaning] : messages()) EXPECT_EQ(describe(message, reused), meaning);
}

testing::AssertionResult is_refused(const std::string& message) {
    RowMessage row;
    return refuses([&] { describe(message, row); }, ErrorKind::needs_person, "protocol");
}

TEST(Pgoutput, EveryTruncationIsAnError) {
    for (const auto& [message, meaning] : messages()) {
        for (std::size_t size = 0; size < message.size(); ++size) {
            EXPECT_TRUE(is_refused(message.substr(0, size))) << meaning << ", cut to " << size;
        }
    }
}

TEST(Pgoutput, PartsOutOfPlaceAreErrors) {
    const std::string oid = big_endian<4>(1);
    const std::string row = big_endian<2>(1) + "n";
    EXPECT_TRUE(is_refused("I" + oid + "K" + row + "N" + row));
    EXPECT_TRUE(is_refused("D" + oid + "N" + row));
    EXPECT_TRUE(is_refused("U" + oid + "K" + row + "O" + row));
    EXPECT_TRUE(is_refused("I" + oid + "N" + big_endian<2>(1) + "b" + sized("1")));
}

// There is no checksum, so a changed byte may make another valid message.
TEST(Pgoutput, AChangedByteIsAnErrorOrAnotherMessage) {
    RowMessage row;
    for (const auto& [message, meaning] : messages()) {
        for (std::size_t at = 0; at < message.size(); ++at) {
            for (const char byte : "\0\1\x7f\x80\xfftnuKONRTM"s) {
                std::string changed = message;
                changed[at] = byte;
                const std::optional<Error> error = error_from([&] { describe(changed, row); });
                EXPECT_TRUE(!error || error->kind() == ErrorKind::needs_person) << meaning << ", at " << at;
            }
        }
    }
}

TEST(XidVisibility, HoldsAcrossWrapAround) {
    const Visibility after{.first_unassigned = (1ULL << 32U) + 5, .running = {0xFFFF'FFFE, 3}};
    EXPECT_TRUE(after.sees(0xFFFF'FFFF));
    EXPECT_TRUE(after.sees(4));
    EXPECT_FALSE(after.sees(0xFFFF'FFFE));
    EXPECT_FALSE(after.sees(3));
    EXPECT_FALSE(after.sees(5));

    const Visibility before{.first_unassigned = 0xFFFF'FFF0};
    EXPECT_TRUE(before.sees(0xFFFF'FFEF));
    EXPECT_FALSE(before.sees(0xFFFF'FFF0));
    EXPECT_FALSE(before.sees(4));
    EXPECT_FALSE(Visibility{}.sees(0xFFFF'FFFF));
}

// The log knows items (id int PRIMARY KEY, n int). Each test then changes the catalog as some DDL would.
class CatalogDrift : public testing::Test {
protected:
    static constexpr Oid oid = 20'000;

    CatalogDrift() {
        table.relations.push_back({.oid = oid, .name = {"public", "items"}, .file = 1, .primary_key = {"id"}});
        add_column("id");
        add_column("n");
        catalog.changes.members[oid] = {.membership = 1};
        remember(define(table, catalog, false));
    }

    Relation& items() { return table.relations.front(); }

    Attribute& add_column(const std::string& name) {
        const std::uint32_t number = ++items().highest_attribute;
        items().attributes.push_back({.number = number, .name = name, .type = 23, .type_name = "integer"});
        return items().attributes.back();
    }

    void remember(const mark::TableDefined& defined) {
        known = {.schema = defined.schema, .note = defined.note, .in_log = true, .needs_copy = false};
    }
    Drift drift() { return compare(known, table, catalog); }

    SourceTable table;
    Catalog catalog{.version = 18};
    CapturedTable known;
};

TEST_F(CatalogDrift, IsNoneWhenNothingChanged) {
    const Drift found = drift();
    EXPECT_EQ(found.stop + found.stale, "");
    EXPECT_FALSE(found.definition.has_value());
}

TEST_F(CatalogDrift, AnAddedColumnIsANewVersionWithItsBackfill) {
    add_column("with_default").missing_value = "7";
    add_column("without");
    const Drift found = drift();
    EXPECT_EQ(found.stop + found.stale, "");
    const mark::TableDefined& defined = found.definition.value();
    EXPECT_EQ(defined.added_columns, 2U);
    EXPECT_EQ(defined.schema->version, known.schema->version + 1);
    EXPECT_EQ(defined.schema->columns.at(2).backfill, Backfill::value);
    EXPECT_EQ(defined.schema->columns.at(2).backfill_text, "7");
    EXPECT_EQ(defined.schema->columns.at(3).backfill, Backfill::null);
}

TEST_F(CatalogDrift, OnlyANewFileAndAWrittenColumnTogetherAreARewrite) {
    ++items().file;
    EXPECT_EQ(drift().stale, "");
    remember(drift().definition.value());
    ++items().attributes[1].version;
    EXPECT_EQ(drift().stale, "");
    ++items().file;
    EXPECT_THAT(drift().stale, HasSubstr("rewritten"));
}

TEST_F(CatalogDrift, LeavingThePublicationNeedsACopy) {
    catalog.changes.members.clear();
    EXPECT_THAT(drift().stale, HasSubstr("out of its publication"));
    catalog.changes.members[oid] = {.membership = 2};
    EXPECT_THAT(drift().stale, HasSubstr("out of its publication"));
}

TEST_F(CatalogDrift, EachChangeIsFollowedCopiedOrStopped) {
    const SourceTable original = table;
    const auto after = [&](const std::function<void()>& change) {
        table = original;
        change();
        const Drift found = drift();
        if (!found.stop.empty()) return "stop: " + found.stop;
        if (!found.stale.empty()) return "copy: " + found.stale;
        return std::string{found.definition.value().schema->version > known.schema->version ? "altered" : "noted"};
    };
    EXPECT_EQ(after([&] { items().name.table = "goods"; }), "altered");
    EXPECT_EQ(after([&] { items().attributes[1].name = "m"; }), "altered");
    EXPECT_EQ(after([&] { items().attributes.pop_back(); }), "altered");
    EXPECT_EQ(after([&] { ++items().highest_attribute; }), "noted");
    EXPECT_THAT(after([&] { items().attributes[1].type_name = "bigint"; }), MatchesRegex("copy: .*integer to bigint"));
    EXPECT_THAT(after([&] { items().attributes[1].number = 3; }), MatchesRegex("copy: .*added and dropped"));
    EXPECT_THAT(after([&] { items().primary_key = {"n"}; }), MatchesRegex("copy: .*key.*"));
    EXPECT_THAT(after([&] { items().primary_key.clear(); }), MatchesRegex("stop: .*no usable key.*"));
    EXPECT_THAT(after([&] { items().logged = false; }), MatchesRegex("stop: .*unlogged.*"));
}

TEST_F(CatalogDrift, ANoteOfTheFirstFormatIsBroughtUpToDateWithoutACopy) {
    const std::string current = known.note;
    Buffer bytes;
    Encoder out{bytes};
    for (const Oid field : {1U, 0U, 2U, 1U, oid, 0U, 0U, 1U, 1U, 2U, 0U, 0U}) out.number(field);
    known.note = bytes.view();
    const Drift found = drift();
    EXPECT_EQ(found.stop + found.stale, "");
    EXPECT_EQ(found.definition.value().schema, known.schema);
    EXPECT_EQ(found.definition.value().note, current);
}

}  // namespace
}  // namespace tailrace::postgres
