#include "connectors/cassandra/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "connectors/cassandra/keeper.h"
#include "connectors/cassandra/nodes.h"
#include "pipeline/poll_pace.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"

namespace tailrace::cassandra {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_round = 200ms;

// Nothing is merged while a copy is made, so the cell store is its own snapshot.
class StoreSnapshot final : public Snapshot {
public:
    StoreSnapshot(const Store& store, const Tables& tables, Position position)
        : store_(store), tables_(tables), position_(std::move(position)) {}

    [[nodiscard]] Position position() const override { return position_; }

    std::vector<CopyPart> plan(const std::vector<SchemaPtr>& tables) override {
        std::vector<CopyPart> parts;
        parts.reserve(tables.size());
        for (const SchemaPtr& table : tables) parts.push_back({table, static_cast<std::uint32_t>(parts.size())});
        return parts;
    }

    std::unique_ptr<SnapshotReader> open_reader(const std::stop_token& stop) override {
        return std::make_unique<Reader>(*this, stop);
    }
    void give_way() override {}

private:
    class Reader final : public SnapshotReader {
    public:
        Reader(const StoreSnapshot& snapshot, std::stop_token stop) : snapshot_(snapshot), stop_(std::move(stop)) {}

        void read(const CopyPart& part, RowReceiver& rows) override {
            const Table& table = *snapshot_.tables_.at(part.schema->id);
            const Rules rules{table.layout, Role::regular};
            const std::uint32_t space = table.progress->space;
            snapshot_.store_.walk(table, Store::key_of_space(space), Store::key_of_space(space + 1),
                                  [&](const std::string& /*key*/, const Row& row) {
                                      if (stop_.stop_requested()) throw Stopped{};
                                      if (!rules.exists(row)) return true;
                                      const Values values = rules.values(row);
                                      table.put_row(rows.add_row(size_of(values)), values);
                                      return true;
                                  });
        }

    private:
        const StoreSnapshot& snapshot_;
        std::stop_token stop_;
    };

    const Store& store_;
    const Tables& tables_;
    const Position position_;
};

class Session final : public SourceSession {
public:
    Session(const Address& address, const SourceOptions& options, Connection connection, Recorder& recorder,
            const std::stop_token& stop)
        : address_(address),
          options_(options),
          recorder_(recorder),
          connection_(std::move(connection)),
          settings_(NodeSettings::read(connection_)),
          store_(options.folder, recorder, tables_),
          keeper_(address, options, connection_, recorder, store_, tables_),
          pace_(stop) {
        keeper_.follow_catalog(true);
    }

    SourceHealth watch_catalog() override {
        keeper_.follow_catalog(false);
        const Review& review = keeper_.last_review();
        const Problems of_cluster = review_cluster(keeper_.cluster(), settings_, keeper_.keyspace(), address_);
        throw_first(of_cluster);
        SourceHealth health = health_of_folders(address_, options_, settings_);
        health.warnings.append_range(of_cluster);
        health.warnings.append_range(nodes_.warnings());
        health.warnings.append_range(review.warnings);
        report_tables(review.refusals, review.suspended, health);
        if (const std::optional<Error> trouble = resolver_.trouble()) report_hold_up(Problem::from(*trouble), health);
        for (const auto& table : tables_ | std::views::values) {
            if (table->trouble) report_hold_up(Problem::from(*table->trouble), health);
        }
        return health;
    }

    Position present() override {
        wanted_ = std::max(wanted_, wall_time().time_since_epoch().count());
        return Milestone{store_.ledger().reached.store, 0, wanted_}.encode();
    }

    std::unique_ptr<Snapshot> take_snapshot(Clock::duration /*patience*/) override {
        store_.commit();
        return std::make_unique<StoreSnapshot>(store_, tables_, recorder_.state().position);
    }

    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        keeper_.note_log();
        wanted_ = std::max(wanted_, Milestone::decode(until).as_of);
        return std::make_unique<Stream>(*this, until);
    }

    void check_condition(TableId /*table*/, const std::string& /*condition*/) override {
        throw Error{ErrorKind::usage, "a table of Cassandra's can only be copied whole",
                    "Ask again without a condition."};
    }
    [[nodiscard]] bool is_changing(TableId table) const override { return keeper_.is_changing(table); }
    [[nodiscard]] bool catalog_is_due() const override { return keeper_.has_news(); }
    [[nodiscard]] bool is_suspended(TableId table) const override {
        return keeper_.last_review().suspended.contains(table);
    }
    [[nodiscard]] bool sends_whole_rows(TableId /*table*/) const override { return true; }

private:
    class Stream final : public ChangeStream {
    public:
        Stream(Session& session, Position until) : session_(session), until_(std::move(until)) {}

        Outcome read() override {
            if (!until_.encoded.empty() && !is_before(session_.recorder_.state().position, until_))
                return Outcome::reached;
            return session_.work() ? Outcome::more : Outcome::dry;
        }
        void wait(Clock::duration timeout) override { session_.pace_.wait(timeout); }
        [[nodiscard]] Clock::duration lag() const override { return session_.lag_; }
        void confirm(const Position& position) override { session_.confirm(Milestone::decode(position)); }
        void close() override {}

    private:
        Session& session_;
        const Position until_;
    };

    // One round of each kind of work. False if there was none.
    bool work() {
        const bool has_read = read_commit_logs();
        const bool has_kept = resolver_.keep_appointments(store_.ledger().reached.as_of);
        const bool has_scanned = keeper_.scan(resolver_);
        store_.commit();
        // An entry for each moment that passes would keep an idle source busy.
        const Milestone& reached = store_.ledger().reached;
        const Stamp logged = Milestone::decode(recorder_.state().position).as_of;
        if (!has_kept && reached.as_of >= store_.ledger().owed_until && logged < std::max(wanted_, keeper_.awaited()) &&
            logged < reached.as_of)
            recorder_.advance(reached.encode());
        return has_read || has_kept || has_scanned;
    }

    bool read_commit_logs() {
        lag_ = {};
        if (is_caught_up_) {
            if (!pace_.is_due()) return false;
            nodes_.look();
        }
        bool has_read = false;
        const auto deadline = Clock::now() + longest_round;
        const std::function<void(std::string_view)> take = std::bind_front(&Session::take, this);
        do {
            is_caught_up_ = !nodes_.feed(take);
            has_read |= !is_caught_up_;
        } while (!is_caught_up_ && !store_.is_full() && Clock::now() < deadline);
        resolver_.settle();
        pace_.polled(has_read);
        Stamp& as_of = store_.ledger().reached.as_of;
        if (is_caught_up_) {
            // A quorum's write is on one of the others.
            const Stamp read_up_to = nodes_.read_up_to(keeper_.keyspace().replicas / 2);
            as_of = std::max(as_of, read_up_to);
            keeper_.truncate_all_due();
            // Until the agents have claimed their folders, the writes after a scan could go unnoticed.
            if (read_up_to > 0) keeper_.begin_waiting_scans();
        } else if (as_of > 0) {
            const Timestamp written{std::chrono::microseconds{std::max(last_stamp_, as_of)}};
            lag_ = wall_time() - std::min(written, wall_time());
        }
        return has_read;
    }

    // A segment has the writes of every table, and a mutation those of one keyspace. Updates have no lengths, so any
    // but the first is looked for by its id.
    [[nodiscard]] bool is_wanted(std::string_view mutation) const {
        Bytes in{mutation};
        const std::uint64_t updates = in.vint();
        const std::string_view first = in.take(table_id_bytes);
        if (updates == 1) return keeper_.captured().contains(first);
        if (keeper_.keyspace().foreign_tables.contains(in_hex(first))) return false;
        return std::ranges::any_of(keeper_.captured() | std::views::keys,
                                   [&](const std::string& id) { return mutation.contains(id); });
    }

    void take(std::string_view mutation) {
        last_stamp_ = first_stamp(mutation);
        std::optional<Unknown> unknown = merge(mutation);
        if (unknown && !never_known_.contains(unknown->table_id + unknown->field)) {
            resolver_.settle();
            keeper_.follow_catalog(true);
            unknown = merge(mutation);
        }
        if (unknown) do_without(mutation, *unknown);
    }

    std::optional<Unknown> merge(std::string_view mutation) {
        merged_.clear();
        return decoder_.decode(mutation, [&](const Update& update) {
            const auto found = tables_.find(id_of(*update.layout));
            if (found == tables_.end()) return;
            Table& table = *found->second;
            merged_.push_back(&table);
            keeper_.truncate_before(table, last_stamp_);
            if (table.progress->phase != TableProgress::Phase::waiting) resolver_.apply(table, update);
        });
    }

    // It is of a table or a column that has been dropped. A table that has lost a column is read again anyway.
    void do_without(std::string_view mutation, const Unknown& unknown) {
        const auto own = keeper_.captured().find(unknown.table_id);
        if (own != keeper_.captured().end()) {
            const Table& table = *own->second;
            if (!table.gone_at && !table.is_suspended && !table.layout.dropped.contains(unknown.field)) {
                throw Error{ErrorKind::passing,
                            fmt::format("a write to {} has the column {}, which the node at the address does not know",
                                        table.schema->name.display(), quote(unknown.field)),
                            "If it lasts, check with `nodetool describecluster` that the nodes agree on the schema."};
            }
        }
        if (own == keeper_.captured().end() || own->second->layout.dropped.contains(unknown.field))
            never_known_.insert(unknown.table_id + unknown.field);
        for (const auto& [id, table] : keeper_.captured()) {
            if (id != unknown.table_id && mutation.contains(id) && !std::ranges::contains(merged_, table))
                keeper_.distrust(*table);
        }
    }

    // A sink's position from before a gap is of another store.
    void confirm(const Milestone& durable) {
        if (durable.store != store_.ledger().reached.store) return;
        store_.confirm(std::min(durable.batch, store_.ledger().reached.batch));
        nodes_.confirm(durable.batch);
    }

    const Address& address_;
    const SourceOptions& options_;
    Recorder& recorder_;
    Connection connection_;
    const NodeSettings settings_;
    Tables tables_;
    Store store_;
    Keeper keeper_;
    Resolver resolver_{store_, tables_, connection_};
    Nodes nodes_{address_, options_, settings_, store_, std::bind_front(&Session::is_wanted, this)};
    MutationDecoder decoder_{std::bind_front(&Keeper::layout_of, &keeper_)};
    PollPace pace_;
    std::vector<const Table*> merged_;   // By the last mutation.
    std::set<std::string> never_known_;  // Not worth another look at the catalog.
    bool is_caught_up_ = true;
    Stamp wanted_ = 0;
    Stamp last_stamp_ = 0;
    Clock::duration lag_{};
};

}  // namespace

bool is_before(const Position& earlier, const Position& later) {
    const Milestone one = Milestone::decode(earlier);
    const Milestone other = Milestone::decode(later);
    return std::tie(one.as_of, one.batch) < std::tie(other.as_of, other.batch);
}

std::unique_ptr<SourceSession> open_session(const Address& address, const SourceOptions& options, Connection connection,
                                            Recorder& recorder, const std::stop_token& stop) {
    return std::make_unique<Session>(address, options, std::move(connection), recorder, stop);
}

}  // namespace tailrace::cassandra
