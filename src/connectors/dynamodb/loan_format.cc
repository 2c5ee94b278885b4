// Both start with their format's version, and go on with their members in order. Orders are in base64.
#include "connectors/dynamodb/loan_format.h"

#include <xxhash.h>

#include "base/encoding.h"
#include "records/binary_text.h"

namespace tailrace::dynamodb {
namespace {

constexpr std::uint64_t loan_format = 1;

using std::chrono::nanoseconds;

void put_length(Encoder& out, Clock::duration length) { out.number(nanoseconds{length}.count()); }
Clock::duration take_length(Decoder& in) { return nanoseconds{in.number<std::int64_t>()}; }
void put_time(Encoder& out, Clock::time_point time) { put_length(out, time.time_since_epoch()); }
Clock::time_point take_time(Decoder& in) { return Clock::time_point{take_length(in)}; }

void put_row(Encoder& out, const Texts& row) {
    out.number(row.size());
    for (const std::optional<std::string>& cell : row) {
        out.number(cell.has_value());
        if (cell) out.string(*cell);
    }
}

Texts take_row(Decoder& in) {
    Texts row(in.count());
    for (std::optional<std::string>& cell : row) {
        if (in.choice(true)) cell = in.string();
    }
    return row;
}

void put_change(Encoder& out, const ItemChange& change) {
    out.number(change.op);
    out.string(change.sequence);
    out.number(change.time.time_since_epoch().count());
    out.number(change.has_expired);
    out.number(change.has_only_key);
    put_row(out, change.row);
    out.number(change.before.has_value());
    if (change.before) put_row(out, *change.before);
}

ItemChange take_change(Decoder& in) {
    ItemChange change{.op = in.number<Op>(),
                      .sequence = in.string(),
                      .time = ServerTime{std::chrono::seconds{in.number<std::int64_t>()}},
                      .has_expired = in.choice(true),
                      .has_only_key = in.choice(true),
                      .row = take_row(in)};
    if (change.op != Op::insert && change.op != Op::update && change.op != Op::erase) Decoder::malformed();
    if (in.choice(true)) change.before = take_row(in);
    return change;
}

}  // namespace

std::uint64_t digest_of_settings(const Address& address, const Concealment& concealment) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(address.has_typed_items);
    out.number(address.quiet_pages);
    put_length(out, address.settle);
    out.number(address.promoted.size());
    for (const Promotion& each : address.promoted) encode_key({each.attribute.text(), each.type}, out);
    out.number(concealment.keys_only);
    out.number(concealment.excluded.size());
    for (const ColumnPattern& pattern : concealment.excluded) out.string(pattern.text());
    for (const auto& [pattern, mask] : concealment.masked) {
        out.number(mask.kind);
        // The key of a hash is a secret.
        encode_key({pattern.text(), Mask{Mask::Kind::hash, mask.argument}.apply("mask")}, out);
    }
    return XXH3_64bits(bytes.view().data(), bytes.size());
}

std::string encode_orders(const Orders& orders) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(loan_format);
    out.number(orders.session);
    out.number(orders.settings);
    put_time(out, orders.posted);
    out.number(orders.goal.has_value());
    if (orders.goal) put_time(out, *orders.goal);
    out.number(orders.tables.size());
    for (const auto& [id, table] : orders.tables) {
        out.string(encode_schema(*table.schema));
        out.string(table.stream);
        out.number(table.has_both_images);
    }
    out.number(orders.shards.size());
    for (const auto& [ticket, shard] : orders.shards) {
        out.number(ticket);
        out.number(shard.table);
        out.string(shard.id);
        out.string(shard.sequence);
    }
    return records::to_base64(bytes.view());
}

Orders decode_orders(std::string_view text) {
    const std::string bytes = records::from_base64(text).value_or("");
    Decoder in{bytes};
    in.expect_version(loan_format, "what the source asks of its readers");
    Orders orders{.session = in.number(), .settings = in.number(), .posted = take_time(in)};
    if (in.choice(true)) orders.goal = take_time(in);
    for (auto left = in.count(); left > 0; --left) {
        const Orders::Table table{decode_schema(in.view()), in.string(), in.choice(true)};
        orders.tables.emplace(table.schema->id, table);
    }
    for (auto left = in.count(); left > 0; --left) {
        Orders::Shard& shard = orders.shards[in.number<Ticket>()];
        shard = {in.number<TableId>(), in.string(), in.string()};
        if (!orders.tables.contains(shard.table)) Decoder::malformed();
    }
    return orders;
}

std::string encode_report(const Report& report) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(loan_format);
    out.number(report.session);
    out.number(report.start);
    out.number(report.pages.size());
    for (const LentPage& page : report.pages) {
        out.number(page.ticket);
        out.string(page.after);
        out.string(page.sequence);
        out.number(page.ends_shard);
        put_time(out, page.read_to);
        put_length(out, page.lag);
        out.number(page.changes.size());
        for (const ItemChange& change : page.changes) put_change(out, change);
    }
    return std::string(bytes.view());
}

Report decode_report(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(loan_format, "a reader's report");
    Report report{.session = in.number(), .start = in.number()};
    report.pages.resize(in.count());
    for (LentPage& page : report.pages) {
        page = {in.number<Ticket>(), in.string(), in.string(), in.choice(true), take_time(in), take_length(in)};
        page.changes.resize(in.count());
        for (ItemChange& change : page.changes) change = take_change(in);
    }
    return report;
}

}  // namespace tailrace::dynamodb
