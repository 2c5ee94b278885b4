#include "connectors/mysql/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/report.h"
#include "base/text.h"
#include "connectors/mysql/details.h"
#include "connectors/mysql/handover.h"
#include "connectors/mysql/source_chunks.h"
#include "connectors/mysql/source_review.h"
#include "connectors/mysql/source_secrets.h"
#include "connectors/mysql/source_settings.h"
#include "connectors/mysql/source_snapshot.h"
#include "connectors/mysql/source_stream.h"
#include "pipeline/source_checks.h"

namespace tailrace::mysql {
namespace {

// It names the first server, and is kept through failovers.
std::string identity_of(const SourceContext& context, const CaptureState& state) {
    const std::string front = fmt::format("mysql {} ", context.options.name);
    if (state.source_identity.starts_with(front)) return state.source_identity;
    return front +
           (context.is_mariadb ? context.control->value("SELECT concat(@@hostname, ':', @@port)") : context.server);
}

std::optional<Error> break_in_history(const SourceContext& context, const CaptureState& state) {
    if (!state.source_identity.empty() && state.source_identity != identity_of(context, state)) {
        return Error{ErrorKind::needs_person,
                     context.address.label + " is another database than the one that this log is of",
                     "Give the old address, or another name with --name."};
    }
    if (state.position.encoded.empty()) return std::nullopt;
    return Resumption{BinlogPosition::decode(state.position), context}.broken;
}

bool takes_writes(const SourceContext& context) {
    return context.control->value("SELECT @@global.read_only + 0") == "0";
}

// The first host whose binlog continues the log, and if any such takes writes, that one. A gap counts only once every
// host has answered.
std::unique_ptr<SourceContext> reach(const Address& address, const SourceOptions& options, const CaptureState& state,
                                     const std::stop_token& stop) {
    if (address.hosts.size() == 1) return std::make_unique<SourceContext>(address, options, stop);
    std::unique_ptr<SourceContext> replica;
    std::unique_ptr<SourceContext> first;
    std::optional<Error> failure;
    for (const Address::Host& host : address.hosts) {
        Address one = address;
        one.hosts = {host};
        try {
            auto context = std::make_unique<SourceContext>(one, options, stop);
            const bool continues = !break_in_history(*context, state);
            if (continues && takes_writes(*context)) return context;
            std::unique_ptr<SourceContext>& fallback = continues ? replica : first;
            if (!fallback) fallback = std::move(context);
        } catch (const Error& error) {
            if (!failure || error.kind() == ErrorKind::passing) failure = error;
        }
    }
    if (replica) return replica;
    if (failure) throw Error{*failure};
    return first;
}

Problem statement_warning(const FilePlace& at) {
    return Problem::warning(
        fmt::format("at {}, a statement was logged without its rows, so whatever a trigger or function then wrote to "
                    "captured tables is missing",
                    at.text()),
        "Keep sessions from setting another binlog_format than ROW, and run `tailrace verify --repair`.");
}

class BinlogSession final : public SourceSession {
public:
    BinlogSession(std::unique_ptr<SourceContext> context, bool has_other_hosts, Recorder& recorder)
        : context_(std::move(context)),
          follows_primary_(has_other_hosts && takes_writes(*context_)),
          recorder_(recorder),
          tables_(*context_, recorder),
          watch_(*context_, recorder, tables_),
          prepared_(*context_) {
        if (state().source_identity.empty()) recorder_.mark(mark::SourceBound{identity_of(*context_, state())});
        context_->streamed.with([&](Position& streamed) { streamed = state().position; });
        if (!state().position.encoded.empty()) return;
        // After a gap every table is stale. Renames from here on are in the binlog, so the catalog is read second.
        const Position start = state().any_in_log() ? exact_position() : Position{};
        if (const auto problem = unseen_rename_problem(state(), *context_)) throw problem->error();
        if (state().any_in_log()) {
            recorder_.advance(start);
        } else if (context_->options.skip_first_copy) {
            start_without_copy();
        }
    }

    // The next session starts past what this one has read, and would never tell of it.
    ~BinlogSession() override {
        for (const Problem& warning : warnings_of_rows()) {
            if (!std::ranges::contains(told_of_rows_, warning)) report::warning(warning.message, warning.fix());
        }
    }

    SourceHealth watch_catalog() override {
        if (follows_primary_ && !takes_writes(*context_))
            throw Error{ErrorKind::passing, "the server has become read-only, so another may be the primary"};
        SourceHealth health = watch_.watch();
        if (!state().position.encoded.empty() && retention_look_.due())
            retention_warnings_ = Resumption{BinlogPosition::decode(state().position), *context_}.warnings;
        health.warnings.append_range(retention_warnings_);
        told_of_rows_ = warnings_of_rows();
        health.warnings.append_range(told_of_rows_);
        return health;
    }

    Position present() override { return end_position(*context_->control).encode(); }

    std::unique_ptr<Snapshot> take_snapshot(Clock::duration patience) override {
        return mysql::take_snapshot(*context_, state(), patience);
    }
    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        return mysql::open_stream({*context_, recorder_, tables_, watch_, prepared_}, until);
    }
    std::unique_ptr<ChunkReader> open_chunk_reader(const std::stop_token& stop) override {
        return mysql::open_chunk_reader(*context_, stop);
    }
    void check_condition(TableId table, const std::string& condition) override {
        mysql::check_condition(*context_->control, state().find(table)->schema->name, condition);
    }

    std::vector<TableDetail> read_details() override { return mysql::read_details(*context_->control, state()); }

    [[nodiscard]] bool is_changing(TableId table) const override { return watch_.is_changing(table); }
    [[nodiscard]] bool catalog_is_due() const override { return watch_.is_due(); }
    [[nodiscard]] bool is_suspended(TableId table) const override { return watch_.is_suspended(table); }
    [[nodiscard]] bool sends_whole_rows(TableId /*table*/) const override { return watch_.logs_whole_rows(); }

private:
    [[nodiscard]] const CaptureState& state() const { return recorder_.state(); }

    Position exact_position() {
        const CaptureState no_tables;
        return mysql::take_snapshot(*context_, no_tables, {})->position();
    }

    void start_without_copy() {
        const Position start = exact_position();
        watch_.watch();
        recorder_.advance(start);
        for (const auto& [id, table] : std::map{state().tables}) {
            recorder_.mark(mark::CopySkipped{table.schema});
            recorder_.mark(table.definition());
        }
        recorder_.drain();
    }

    [[nodiscard]] Problems warnings_of_rows() const {
        Problems warnings;
        if (const std::uint64_t dates = context_->impossible_dates; dates > 0) warnings.push_back(date_warning(dates));
        if (context_->hidden_writes) warnings.push_back(statement_warning(*context_->hidden_writes));
        return warnings;
    }

    // The count is rounded, so that it is not said anew for each row.
    [[nodiscard]] Problem date_warning(std::uint64_t count) const {
        const bool nulls = context_->address.nulls_impossible_dates;
        return Problem::warning(
            fmt::format("at least {} like 0000-00-00 since the start, which the calendar lacks, {}",
                        counted(std::bit_floor(count), "date"), nulls ? "became NULL" : "went into the log as text"),
            nulls ? "Correct them at the source."
                  : "Correct them at the source, or put zero_dates=null in its address.");
    }

    const std::unique_ptr<SourceContext> context_;
    const bool follows_primary_;
    Recorder& recorder_;
    KnownTables tables_;
    CatalogWatch watch_;
    PreparedTransactions prepared_;
    Interval retention_look_{std::chrono::minutes{1}};
    Problems retention_warnings_;
    Problems told_of_rows_;
};

class MysqlSource final : public Source {
public:
    MysqlSource(Address address, SourceOptions options) : address_(std::move(address)), options_(std::move(options)) {}

    [[nodiscard]] SourceTraits traits() const override {
        return {.transactions = true, .exact_positions = true, .chunks = true};
    }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return BinlogPosition::decode(earlier).is_before(BinlogPosition::decode(later));
    }

    Survey survey(const CaptureState& state, bool /*capturing*/, const std::stop_token& stop) override {
        Survey found;
        try {
            survey(*reach(address_, options_, state, stop), state, found);
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        const Address address = badged(address_, options_.folder, recorder.log_id(), "source");
        std::unique_ptr<SourceContext> context = reach(address, options_, recorder.state(), stop);
        if (!address.badge.empty()) recorder.expect_unfenced();
        evict_others(*context->control, stop);
        std::vector<SchemaPtr> tables;
        for (const auto& [id, table] : recorder.state().tables) tables.push_back(table.schema);
        throw_first(check_settings(*context, tables));
        if (const std::optional<Error> broken = break_in_history(*context, recorder.state())) throw Error{*broken};
        return std::make_unique<BinlogSession>(std::move(context), address_.hosts.size() > 1, recorder);
    }

    // Nothing is made or kept at the server.
    std::optional<std::uint64_t> held_bytes() override { return std::nullopt; }
    [[nodiscard]] std::string footprint() const override { return "its place in the binlog of " + address_.label; }
    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& /*state*/) override {
        return {};
    }
    void discard_history(const std::stop_token& /*stop*/) override {}

private:
    void survey(const SourceContext& context, const CaptureState& state, Survey& found) const {
        found.instance = instance_of(*context.control);
        found.identity = identity_of(context, state);
        const Problems of_tables = review_tables(state, context, found.tables);
        found.problems = check_settings(context, found.tables);
        const bool can_read_binlog = std::ranges::all_of(found.problems, &Problem::is_warning);
        found.problems.append_range(of_tables);
        found.problems.append_range(refuse_what_is_for_slots(options_, "a MySQL source"));
        if (options_.capture != CaptureMethod::log)
            found.problems.push_back({"MySQL is captured only from its binlog", "Leave out capture."});
        if (!can_read_binlog) return;
        const std::optional<Error> broken = break_in_history(context, state);
        report_break(broken, options_, found);
        if (!broken && !state.position.encoded.empty())
            found.problems.append_range(Resumption{BinlogPosition::decode(state.position), context}.warnings);
    }

    const Address address_;
    const SourceOptions options_;
};

}  // namespace

std::unique_ptr<Source> make_source(Address address, SourceOptions options) {
    return std::make_unique<MysqlSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::mysql
