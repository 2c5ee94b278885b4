// receipt   := format count, the number of pieces, followed by the end of the list
// receipt.N := a piece of the list, which may be longer than a message
// list      := share..
// share     := topic partition is_fresh digest count (first length)..; an empty topic repeats the last one
#include "connectors/kafka/sink_receipt.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "base/encoding.h"

namespace tailrace::kafka {
namespace {

constexpr std::uint64_t receipt_format = 1;
constexpr std::string_view last_key = "receipt";

std::string key_of_piece(std::size_t number) { return fmt::format("{}.{}", last_key, number); }

}  // namespace

void Receipt::Share::add(std::int64_t offset) {
    const int markers = std::exchange(is_fresh, true) ? 0 : 1;
    if (runs.empty() || offset > runs.back().last + 1 + markers) runs.push_back({offset, offset});
    // A topic that is made again starts again.
    if (offset < runs.back().last) runs = {{offset, offset}};
    runs.back().last = offset;
}

bool Receipt::Share::has(std::int64_t offset) const {
    const auto found = std::ranges::lower_bound(runs, offset, {}, &Run::last);
    return found != runs.end() && found->first <= offset;
}

std::uint64_t Receipt::digest_of(std::string_view key, std::string_view value) {
    return XXH3_64bits(key.data(), key.size()) + XXH3_64bits(value.data(), value.size());
}

void Receipt::begin_transaction() {
    for (auto& [partition, share] : shares) share.is_fresh = false;
}

void Receipt::settle(const Partition& partition, std::int64_t stable) {
    std::vector<Run>& runs = shares.at(partition).runs;
    std::erase_if(runs, [&](const Run& run) { return run.last < stable; });
    if (!runs.empty()) runs.front().first = std::max(runs.front().first, stable);
    if (runs.empty()) shares.erase(partition);
}

bool Receipt::hangs(const Partition& partition, std::int64_t stable) const {
    const Share& share = shares.at(partition);
    return !share.is_fresh && share.has(stable);
}

std::vector<std::pair<std::string, std::string>> Receipt::records(std::size_t most_bytes) const {
    Buffer list;
    Encoder out{list};
    std::string_view topic;
    for (const auto& [partition, share] : shares) {
        out.string(std::exchange(topic, partition.topic) == partition.topic ? "" : topic);
        out.number(partition.number);
        out.number(share.is_fresh);
        out.number(share.digest);
        out.number(share.runs.size());
        for (const Run& run : share.runs) {
            out.number(run.first);
            out.number(run.last - run.first);
        }
    }
    std::vector<std::pair<std::string, std::string>> all;
    std::string_view rest = list.view();
    for (; rest.size() > most_bytes; rest.remove_prefix(most_bytes))
        all.emplace_back(key_of_piece(all.size()), rest.substr(0, most_bytes));
    Buffer last;
    Encoder{last}.number(receipt_format);
    Encoder{last}.number(all.size());
    last.append(rest);
    all.emplace_back(last_key, last.view());
    return all;
}

std::optional<Receipt> Receipt::from(const events::Ledger& ledger) {
    const auto last = ledger.find(std::string(last_key));
    if (last == ledger.end()) return std::nullopt;
    Decoder head{last->second};
    head.expect_version(receipt_format, "the sink's receipt");
    std::string list;
    for (std::uint64_t number = 0, count = head.number(); number < count; ++number) {
        const auto piece = ledger.find(key_of_piece(number));
        if (piece == ledger.end()) Decoder::malformed();
        list += piece->second;
    }
    list += head.take(head.remaining());

    Receipt receipt;
    Partition partition;
    for (Decoder in{list}; in.remaining() > 0;) {
        if (const std::string_view topic = in.view(); !topic.empty()) partition.topic = topic;
        partition.number = in.number<int>();
        Share& share = receipt.shares[partition];
        share.is_fresh = in.choice(true);
        share.digest = in.number();
        share.runs.resize(in.count());
        if (share.runs.empty()) Decoder::malformed();
        for (Run& run : share.runs) {
            run.first = in.number<std::int64_t>();
            run.last = run.first + in.number<std::int64_t>();
        }
    }
    return receipt;
}

bool Receipt::is_key(std::string_view key) { return key.starts_with(last_key); }
bool Receipt::is_last_key(std::string_view key) { return key == last_key; }

}  // namespace tailrace::kafka
