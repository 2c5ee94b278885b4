// Parts never wait for one another's rows, since each row of the target has one writer at a time:
//
//   A whole table belongs to the part that its name at the target picks. So when the source drops a table and makes
//   another of that name, or swaps two, all that happens to the name happens in one part, in the log's order.
//
//   A row belongs to the part that its key picks, by a sum that the target can work out too. That is the part's `owns`,
//   which keeps its truncates, copies and comparisons off the others' rows.
//
// A table whose name or key changes may need other writers. The old ones leave it, and the new ones have it copied. Two
// sums over one table would overlap, so no part claims it while another's claim goes by the old one.
#include "pipeline/split.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"
#include "pipeline/shape_plan.h"
#include "query/sql_text.h"

namespace tailrace {
namespace {

constexpr std::string_view key_share_marker = "/* part */ ";
constexpr std::string_view split_marker = " split ";
constexpr std::string_view part_marker = ", part ";
// A prime, so that ids that rise in steps are spread too.
constexpr std::int64_t id_modulus = 1021;

class PartSink final : public Sink {
public:
    PartSink(std::unique_ptr<Sink> whole, const Share& share) : Sink(*whole), whole_(std::move(whole)), share_(share) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& source_instance,
                    const std::stop_token& stop) override {
        return whole_->survey(own(feed), tables, source_instance, stop);
    }
    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return whole_->open(own(feed), stop);
    }
    void remove(const Feed& feed) override { whole_->remove(own(feed)); }
    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        return whole_->state(own(feed), stop);
    }
    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        return whole_->predecessor(own(feed), stop);
    }
    void check_pause(const Feed& feed, const std::vector<TableId>& tables, const std::stop_token& stop) override {
        whole_->check_pause(own(feed), tables, stop);
    }
    std::optional<std::vector<std::string>> columns_of(const TableName& table, const std::stop_token& stop) override {
        return whole_->columns_of(table, stop);
    }
    void list_rejects(const Feed& feed, const std::function<void(const Reject&)>& receive) override {
        whole_->list_rejects(own(feed), receive);
    }

private:
    [[nodiscard]] Feed own(const Feed& feed) const { return feed_of_part(feed, share_); }

    const std::unique_ptr<Sink> whole_;
    const Share share_;
};

unsigned first_byte_of_sha256(std::string_view bytes) {
    static EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    check(EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, sha256, nullptr) == 1, "SHA-256 failed");
    return digest[0];
}

unsigned term_of_id(std::int64_t id) { return static_cast<unsigned>(std::abs(id % id_modulus)); }

// The same as split_term(). Empty for a type whose equal values may differ in their bytes, or in their text.
std::string term_in_sql(const Column& column) {
    using enum ValueKind;
    const ValueKind kind = column.type.kind;
    const std::string name = quoted_name(column.name);
    if (kind == int16 || kind == int32 || kind == int64) return fmt::format("abs({} % {})", name, id_modulus);
    if (kind == uuid) return fmt::format("get_byte(sha256(uuid_send({})), 0)", name);
    const std::string_view type = column.source_type;
    const bool is_text = type == "text" || (type.starts_with("character varying") && !type.ends_with(']'));
    return kind == string && is_text ? fmt::format("get_byte(sha256(convert_to({}, 'UTF8')), 0)", name) : "";
}

// Only then is each row of the target made from one row of the source, under the same key.
bool can_share_rows(TableShape shape, const TableSchema& table) {
    shape.as.reset();
    shape.columns.clear();
    shape.where.clear();
    return shape.digest() == 0 && table.key_kind == KeyKind::strict && table.computed.empty();
}

std::string_view before_last(std::string_view text, std::string_view marker) {
    return text.substr(0, text.rfind(marker));
}

}  // namespace

std::string describe_split(const Share& share) {
    return fmt::format("by {} into {}", share.by == Share::By::key ? "key" : "table", share.parts);
}

Feed feed_of_part(Feed feed, const Share& share) {
    const std::string suffix = fmt::format("{}{}{}{}", split_marker, describe_split(share), part_marker, share.part);
    feed.source_identity += suffix;
    if (feed.log.hex.empty()) return feed;
    const std::string both = feed.log.hex + suffix;
    const XXH128_hash_t id = XXH3_128bits(both.data(), both.size());
    feed.log.hex = fmt::format("{:016x}{:016x}", id.high64, id.low64);
    return feed;
}

std::unique_ptr<Sink> as_part(std::unique_ptr<Sink> whole, const Share& share) {
    return std::make_unique<PartSink>(std::move(whole), share);
}

bool is_split(const Shapes& shapes) { return !shapes.entries().empty() && shapes.entries().front()->share.part > 0; }

ShapePtr find_shape(const Shapes& shapes, const TableSchema& table, std::string_view remembered) {
    if (!is_split(shapes)) return shapes.find(table.name, remembered);
    ShapePtr entry = shapes.find(table.name);
    if (!entry) return nullptr;
    const Share& share = entry->share;
    std::vector<std::string> terms;
    if (share.by == Share::By::key && can_share_rows(*entry, table)) {
        for (const std::uint32_t column : split_columns(table)) terms.push_back(term_in_sql(table.columns[column]));
    }
    if (terms.empty()) {
        const TableName name = target_name(*entry, table.name);
        const std::string text = name.schema + "." + name.table;
        return XXH3_64bits(text.data(), text.size()) % share.parts == share.part - 1 ? entry : nullptr;
    }
    TableShape shape = *entry;
    shape.owns = fmt::format("{}({}) % {} = {}", key_share_marker, join(terms, " + "), share.parts, share.part - 1);
    return std::make_shared<const TableShape>(std::move(shape));
}

void expect_entry_after_rename(const Shapes& shapes, const TableName& before, const TableName& after) {
    const ShapePtr had = is_split(shapes) ? shapes.find(before) : nullptr;
    if (!had || shapes.find(after, had->name()) == shapes.find(after)) return;
    throw Error{ErrorKind::needs_person,
                fmt::format("table {} is now {}, which its entry in `tables` does not match", before.display(),
                            after.display()),
                "A split sink goes by names alone. Give the new name an entry, and run again."};
}

bool is_key_share(std::string_view owns) { return owns.starts_with(key_share_marker); }

std::vector<std::uint32_t> split_columns(const TableSchema& table) {
    std::vector<std::uint32_t> columns = table.key;
    std::erase_if(columns, [&](std::uint32_t column) { return term_in_sql(table.columns[column]).empty(); });
    return columns;
}

// A cell without a value is one that the target will refuse, whichever part brings it.
unsigned split_term(ValueKind kind, const Cell& cell) {
    if (cell.state != CellState::value) return 0;
    if (kind == ValueKind::int16) return term_of_id(cell.as<std::int16_t>());
    if (kind == ValueKind::int32) return term_of_id(cell.as<std::int32_t>());
    if (kind == ValueKind::int64) return term_of_id(cell.as<std::int64_t>());
    return first_byte_of_sha256(cell.bytes);
}

std::optional<Problem> conflict_with_part(const TableName& table, const Claimant& ours, const Claimant& theirs) {
    const auto agree_before = [&](std::string_view marker) {
        return before_last(ours.source_identity, marker) == before_last(theirs.source_identity, marker);
    };
    if (ours.source_identity == theirs.source_identity) return std::nullopt;
    const bool shares_rows = is_key_share(ours.owns) || is_key_share(theirs.owns);
    if (agree_before(part_marker)) {
        if (!shares_rows || before_last(ours.owns, " = ") == before_last(theirs.owns, " = ")) return std::nullopt;
        return Problem{fmt::format("waiting for another part to leave target table {}", table.display()),
                       "Its key or its shape has changed. See to it that every part of this sink is running.",
                       {},
                       Problem::Severity::passing};
    }
    if (agree_before(split_marker)) {
        return Problem{
            fmt::format("target table {} was written from this source under another `split`", table.display()),
            "Go back to that. Or drop the sink that wrote it, and drop the table at the target."};
    }
    if (!shares_rows) return std::nullopt;
    return Problem{
        fmt::format("target table {} is written from another source, so it cannot be split by key", table.display()),
        "Give each source its own table with `as`, or its own rows with `owns`."};
}

}  // namespace tailrace
