#include "connectors/mysql/source_stream.h"

#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>

#include "base/text.h"
#include "connectors/mysql/binlog_feed.h"
#include "connectors/mysql/source_rows.h"
#include "connectors/mysql/source_settings.h"
#include "connectors/mysql/source_statements.h"

namespace tailrace::mysql {
namespace {

using namespace std::chrono_literals;

constexpr int events_per_read = 1000;
constexpr auto caught_up_after = 20ms;

// The same at each start, so that it ends a dump that an earlier one left behind, and far from the ids that people
// pick.
std::uint32_t server_id_for(const SourceContext& context) {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const SourceOptions& options = context.options;
    const std::string& badge = context.address.badge;
    const std::string seed =
        !badge.empty() ? badge : fmt::format("{} {} {}", host.data(), options.name, options.spool.string());
    return context.address.server_id.value_or(static_cast<std::uint32_t>(XXH3_64bits(seed.data(), seed.size())) |
                                              (1U << 30U));
}

// What to add to our clock to have the server's. MariaDB cuts its commit times to whole seconds.
std::chrono::microseconds clock_offset(const SourceContext& context) {
    const auto theirs =
        parse_number<std::int64_t>(context.control->value("SELECT CAST(unix_timestamp(now(6)) * 1000000 AS SIGNED)"));
    return Timestamp{std::chrono::microseconds{theirs.value_or(0)}} - wall_time() - (context.is_mariadb ? 1s : 0s);
}

class BinlogStream final : public ChangeStream {
public:
    BinlogStream(const StreamParts& parts, const BinlogPosition& from, const Resumption& resumption,
                 const Position& until)
        : parts_(parts),
          context_(parts.context),
          rows_(context_, parts.recorder, parts.tables, parts.watch),
          statements_(context_, parts.recorder, parts.tables, parts.watch),
          groups_(
              from, context_.server, [this](const TableName& name) { return rows_.wants(name); },
              context_.options.spool),
          clock_offset_(clock_offset(context_)),
          feed_(context_.address, {from, resumption.by_gtid, server_id_for(context_), context_.options.stall_timeout},
                context_.stop) {
        if (!until.encoded.empty()) until_ = BinlogPosition::decode(until);
        groups_.set_end_of_known(resumption.end);
    }

    Outcome read() override {
        try {
            return read_some();
        } catch (const Error& error) {
            if (error.code() != error_code::history_gap || !groups_.has_started()) throw;
            throw error.within("at " + (parts_.recorder.in_transaction() ? event_place_ : groups_.place()).text());
        }
    }

    void wait(Clock::duration timeout) override { feed_.wait(timeout); }
    [[nodiscard]] Clock::duration lag() const override { return lag_; }
    // The server keeps its binlog by age, whoever has read it.
    void confirm(const Position& /*position*/) override {}
    void close() override {}

private:
    Outcome read_some() {
        for (int left = events_per_read; left > 0; --left) {
            if (until_ && groups_.has_started() && !groups_.position().is_before(*until_)) {
                advance();
                return Outcome::reached;
            }
            const std::optional<Event> event = feed_.next();
            if (!event) return run_dry();
            dry_since_.reset();
            if (!groups_.take(*event)) continue;
            record(groups_.group());
            return Outcome::more;
        }
        return Outcome::more;
    }

    Outcome run_dry() {
        if (!dry_since_) {
            dry_since_ = Clock::now();
            advance();
        } else if (Clock::now() - *dry_since_ > caught_up_after) {
            lag_ = {};
        }
        return Outcome::dry;
    }

    void advance() { parts_.recorder.advance(groups_.position().encode()); }

    void record(Group& group) {
        parts_.prepared.resolve(group);
        lag_ = std::max<Clock::duration>(wall_time() + clock_offset_ - group.time, {});
        if (group.events.size() == 0) {
            advance();
            return;
        }
        // A sink that stops at DDL then has all the rows before it.
        if (group.has_statement && parts_.recorder.has_content()) parts_.recorder.end_entry();
        std::string start = group.start.text();
        parts_.recorder.begin(
            {group.gtid ? group.gtid->text() : start, {fmt::format("{} {}", start, group.server_id)}, group.time});
        event_place_.file = group.start.file;
        group.events.for_each([&](const Event& event, std::uint64_t offset) {
            if (context_.stop.stop_requested()) throw Stopped{};
            event_place_.offset = offset;
            if (event.type == EventType::table_map) {
                rows_.take_map(event, group.start);
            } else if (event.is_rows()) {
                rows_.take_rows(event, offset);
            } else {
                statements_.follow(event, group.start);
            }
        });
        group.events.rewind(0);
        rows_.forget_old_maps();
        parts_.recorder.commit(groups_.position().encode());
        context_.streamed.with([&](Position& streamed) { streamed = parts_.recorder.state().position; });
    }

    const StreamParts parts_;
    SourceContext& context_;
    RowRecorder rows_;
    StatementFollower statements_;
    GroupReader groups_;
    std::optional<BinlogPosition> until_;
    const std::chrono::microseconds clock_offset_;
    Clock::duration lag_{};
    std::optional<Clock::time_point> dry_since_;
    FilePlace event_place_;
    BinlogFeed feed_;
};

}  // namespace

std::unique_ptr<ChangeStream> open_stream(const StreamParts& parts, const Position& until) {
    const BinlogPosition from = BinlogPosition::decode(parts.recorder.state().position);
    const Resumption resumption{from, parts.context};
    if (resumption.broken) throw Error{*resumption.broken};
    return std::make_unique<BinlogStream>(parts, from, resumption, until);
}

}  // namespace tailrace::mysql
