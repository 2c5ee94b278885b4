#include "connectors/parquet/sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "connectors/parquet/files.h"
#include "connectors/parquet/ledger.h"

namespace tailrace::parquet_log {
namespace {

std::string file_prefix(const LogId& log) { return log.hex.substr(0, 12) + "-"; }

// A second first copy among them would repeat every row.
Problems check_folder(storage::ObjectStore& store, const std::string& root, const TableSchema& table,
                      const std::vector<LogId>& ours) {
    const std::string folder = root + "/" + folder_of(table.name);
    const auto is_ours = [&](std::string_view location) {
        const std::string_view name = location.substr(location.rfind('/') + 1);
        return !name.ends_with(".parquet") || std::ranges::any_of(ours, [&](const LogId& log) {
            return !log.hex.empty() && name.starts_with(file_prefix(log));
        });
    };
    if (!table.tenure.owns.empty() || std::ranges::all_of(store.list(folder), is_ours)) return {};
    return {{fmt::format("folder {} is not empty: it holds files that this sync did not write", folder),
             "Move them away, give the table another name with `as`, or share the folder with `owns`."}};
}

// That of the log which got furthest.
std::optional<Commit> last_of_others(const Ledger& ledger) {
    std::optional<Commit> furthest;
    for (const Ledger& other : ledger.others()) {
        std::optional<Commit> commit = other.last();
        if (commit && (!furthest || commit->number > furthest->number)) furthest = std::move(commit);
    }
    return furthest;
}

std::vector<LogId> logs_of(const Commit& commit) {
    std::vector<LogId> logs = commit.former_logs;
    if (commit.state.checkpoint) logs.push_back(commit.state.checkpoint->cursor.log);
    return logs;
}

class Session final : public SinkSession {
public:
    Session(const Address& address, const Feed& feed, const std::stop_token& stop)
        : root_(address.store().root()),
          interval_(address.interval()),
          store_(address.store().open(stop)),
          ledger_(*store_, root_, feed.source_identity, feed.log),
          files_(*store_, std::bind_front(&Session::place_file, this)) {
        if (std::optional<Commit> last = ledger_.last()) {
            ledger_.publish(*last);
            next_ = *std::move(last);
            forget_former_logs();
        } else {
            storage::require_exclusive_creation(*store_, ledger_.folder());
            next_.state.has_predecessor = last_of_others(ledger_).has_value();
        }
        opened_with_ = next_.state;
        go_on();
    }

    [[nodiscard]] SinkState state() const override { return opened_with_; }
    [[nodiscard]] Clock::time_point next_commit() const override { return next_commit_; }

    void begin() override {}
    void apply(const Piece& piece) override {
        for (const std::vector<ChangeBatch>& frame : piece.frames()) {
            for (const ChangeBatch& batch : frame) files_.add(batch);
        }
    }

    void begin_copy(const SchemaPtr& schema) override {
        check(schema->inserts_only && schema->tenure.keeps_rows,
              "the Parquet sink was given a table that is no changelog");
        SinkState::Table& table = next_.state.tables[schema->id];
        std::vector<LogId> ours = next_.former_logs;
        ours.push_back(ledger_.log());
        if (table.name != schema->name) throw_first(check_folder(*store_, root_, *schema, ours));
        table.name = schema->name;
        table.schema = schema;
    }
    void finish_copy(const SchemaPtr& /*schema*/) override {}
    void finish_snapshot() override {}
    void alter(const SchemaPtr& /*before*/, const SchemaPtr& after) override { begin_copy(after); }
    void invalidate(TableId /*table*/) override {}
    void release(TableId table) override { next_.state.tables.erase(table); }

    void hold(TableId table, std::optional<Offset> at) override {
        if (next_.state.tables.contains(table)) next_.state.tables.at(table).held_at = at;
    }
    void remember(TableId table, const std::string& note) override { next_.state.tables.at(table).note = note; }

    std::optional<std::vector<std::string>> columns_of(const TableName& name) override {
        const auto tables = std::views::values(next_.state.tables);
        const auto found = std::ranges::find(tables, name, &SinkState::Table::name);
        if (found == tables.end())
            return store_->list(root_ + "/" + folder_of(name)).empty() ? std::nullopt
                                                                       : std::optional{std::vector<std::string>{}};
        return std::ranges::to<std::vector>(std::views::transform((*found).schema->columns, &Column::name));
    }

    std::map<TableId, SinkState::Table> take_over() override {
        if (const std::optional<Commit> earlier = last_of_others(ledger_)) {
            next_.state.tables = earlier->state.tables;
            next_.former_logs = logs_of(*earlier);
        }
        return next_.state.tables;
    }

    void commit(const Checkpoint& checkpoint, bool /*durable*/) override {
        files_.write_all();
        next_.state.checkpoint = checkpoint;
        ledger_.add(next_);
        ledger_.publish(next_);
        if (next_.number == 1) forget_former_logs();
        if (!next_.files.empty()) next_commit_ = Clock::now() + interval_;
        go_on();
    }

private:
    void go_on() {
        ++next_.number;
        next_.files.clear();
    }

    void forget_former_logs() {
        for (Ledger& other : ledger_.others()) {
            if (std::ranges::contains(next_.former_logs, other.log())) other.forget();
        }
    }

    // By their names, a log's files sort in the order in which they were written.
    std::string place_file(const std::string& folder) {
        next_.files.push_back(fmt::format("{}/{}{:012}-{:06}-{}.parquet", folder, file_prefix(ledger_.log()),
                                          next_.number, next_.files.size(), writer_));
        return ledger_.staged(next_.number, next_.files.back());
    }

    const std::string root_;
    const std::chrono::seconds interval_;
    const std::string writer_ = random_hex(8);
    const std::unique_ptr<storage::ObjectStore> store_;
    Ledger ledger_;
    FileGatherer files_;
    SinkState opened_with_;
    Commit next_;
    Clock::time_point next_commit_;
};

constexpr SinkAbilities abilities{.kind = "a Parquet changelog"};

class ParquetSink final : public Sink {
public:
    ParquetSink(Address address, const SinkOptions& options) : Sink(abilities, options), address_(std::move(address)) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& /*source_instance*/,
                    const std::stop_token& stop) override {
        Problems problems;
        try {
            address_.store().check_access(stop);
            const std::unique_ptr<storage::ObjectStore> store = address_.store().open(stop);
            const Ledger ledger = ledger_in(*store, feed);
            // Whether an earlier log's files are taken over is for the delivery to say.
            std::optional<Commit> last = feed.log.hex.empty() ? std::nullopt : ledger.last();
            const Commit known = last ? *std::move(last) : last_of_others(ledger).value_or(Commit{});
            for (const SchemaPtr& table : tables) {
                if (!known.state.tables.contains(table->id))
                    problems.append_range(check_folder(*store, address_.store().root(), *table, logs_of(known)));
            }
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return std::make_unique<Session>(address_, feed, stop);
    }

    void remove(const Feed& feed) override { ledger_in(*address_.store().open({}), feed).forget(); }

    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        return ledger_in(*address_.store().open(stop), feed).last().transform([](const Commit& last) {
            return last.state;
        });
    }

    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        return last_of_others(ledger_in(*address_.store().open(stop), feed)).transform([](const Commit& last) {
            return last.state;
        });
    }

private:
    [[nodiscard]] Ledger ledger_in(storage::ObjectStore& store, const Feed& feed) const {
        return {store, address_.store().root(), feed.source_identity, feed.log};
    }

    const Address address_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(Address address, const SinkOptions& options) {
    return std::make_unique<ParquetSink>(std::move(address), options);
}

}  // namespace tailrace::parquet_log
