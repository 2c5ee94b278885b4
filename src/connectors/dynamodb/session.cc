// A scan is no snapshot, and stands at no place in the stream. So every copy is made in chunks while the stream flows,
// and consumers take the changes that come meanwhile by key, whatever row they find:
//
//   1. The stream is followed from before the scan. What it shows before the copy begins, the scan will see.
//   2. A chunk waits until the stream has got to the time of its read, and leaves out the keys that came since.
//   3. After the last chunk, each change finds its row as it expects.
//
// Step 2 rests on a judgement (shard_pace.h). If that was wrong, a write that the scan saw comes after the copy, and
// would insert a row that is there. Its time shows that, and it is recorded inside a copy of no rows, to be taken by
// key as well. Its item goes back in time until its later records have come.
#include "connectors/dynamodb/session.h"

#include <algorithm>

#include "base/error_code.h"
#include "connectors/dynamodb/chunks.h"
#include "connectors/dynamodb/review.h"
#include "connectors/dynamodb/table_stream.h"
#include "pipeline/table_marks.h"

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

constexpr auto review_period = 10s;
constexpr auto review_period_in_haste = 250ms;
constexpr int review_duty_divisor = 50;
// A gap is judged by how far the streams were last known to have been read.
constexpr auto idle_record_period = 1min;

class Session final : public SourceSession {
public:
    Session(const Address& address, const SourceOptions& options, Recorder& recorder, const std::stop_token& stop)
        : options_(options),
          recorder_(recorder),
          follow_stop_(stop, [this] { halt_.request_stop(); }),
          service_(address, halt_.get_token()),
          stamp_(Stamp::of(state().position)),
          horizon_(stamp_),
          places_(places_in(state().position)),
          lender_(address, options, arrivals_) {
        std::erase_if(places_, [&](const auto& each) { return state().find(each.first) == nullptr; });
        // The shards cannot be brought to just where another sink of a lost log stands.
        if (std::ranges::any_of(state().awaited, [&](const auto& sink) { return sink.position != state().position; })) {
            for (const auto& [id, table] : state().tables)
                mark_stale(recorder_, id, "the sinks of the lost log stand at different places");
        }
        look();
    }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session() override { halt_.request_stop(); }

    SourceHealth watch_catalog() override {
        if (Clock::now() >= next_review_) look();
        SourceHealth health = health_;
        health.warnings.append_range(lender_.warnings());
        for (const auto& [id, place] : places_) {
            if (auto warning = warn_of_lag(state().find(id)->schema->name.table, place, service_.time()))
                health.warnings.push_back(*std::move(warning));
        }
        return health;
    }
    [[nodiscard]] bool catalog_is_due() const override { return Clock::now() >= next_review_; }

    Position present() override { return horizon_.present(); }
    std::unique_ptr<Snapshot> take_snapshot(Clock::duration /*patience*/) override {
        fail_invariant("DynamoDB's tables are copied in chunks");
    }
    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        return std::make_unique<Stream>(*this, until);
    }
    std::unique_ptr<ChunkReader> open_chunk_reader(const std::stop_token& stop) override {
        return dynamodb::open_chunk_reader(service_.address(), options_.concealment, horizon_, stop);
    }

    void check_condition(TableId /*table*/, const std::string& /*condition*/) override {
        throw Error{ErrorKind::usage, "DynamoDB has no SQL to choose the items of a copy by",
                    "Ask again without --where. A filtered scan would cost as much."};
    }
    [[nodiscard]] bool is_suspended(TableId table) const override { return !streams_.contains(table); }
    [[nodiscard]] bool sends_whole_rows(TableId table) const override {
        return streams_.contains(table) && streams_.at(table).has_both_images();
    }

private:
    // Iterators belong to the session, since a new one may take many pages to get to the end.
    class Stream final : public ChangeStream {
    public:
        Stream(Session& session, const Position& until) : session_(session) {
            if (until.encoded.empty()) return;
            until_ = Stamp::of(until);
            session_.horizon_.aim_for(until_->as_of + (until_->changes > 0 ? 1 : 0));
        }

        Outcome read() override {
            if (until_ && session_.stamp_ >= *until_) return Outcome::reached;
            return session_.read() ? Outcome::more : Outcome::dry;
        }
        void wait(Clock::duration timeout) override { session_.wait(timeout); }
        [[nodiscard]] Clock::duration lag() const override { return session_.lag(); }
        [[nodiscard]] Clock::duration longest_nap() const override { return 2ms; }
        // DynamoDB keeps a day of records, whoever has read them.
        void confirm(const Position& /*position*/) override {}
        void close() override {}

    private:
        Session& session_;
        std::optional<Stamp> until_;
    };

    [[nodiscard]] const CaptureState& state() const { return recorder_.state(); }

    void look() {
        const auto began = Clock::now();
        const bool is_first = state().position.encoded.empty();
        const Review found = review(service_, options_, state(), places_);
        throw_first(found.obstacles);
        next_review_ =
            Clock::now() + std::max<Clock::duration>(review_period, (Clock::now() - began) * review_duty_divisor);
        health_ = {0, found.warnings};
        for (Problem refused : found.refusals) {
            refused.message = "not captured: " + refused.message;
            health_.warnings.push_back(std::move(refused));
        }
        const std::uint64_t revision = recorder_.table_revision();
        for (const TableId id : found.removed) forget(id, mark::TableRemoved{id});
        for (const TableId id : found.deleted) see_out(id);
        for (const Captured& table : found.tables) follow(table, is_first && options_.skip_first_copy);
        if (is_first) stamp_.as_of = horizon_.as_of(began);
        if (is_first || has_moved_ || revision != recorder_.table_revision()) recorder_.advance(position());
        if (is_first && options_.skip_first_copy) skip_first_copy(recorder_);
    }

    void look_soon() { next_review_ = std::min(next_review_, Clock::now() + review_period_in_haste); }

    void stop_reading(TableId id) {
        streams_.erase(id);
        places_.erase(id);
        has_moved_ = true;
    }

    void forget(TableId id, const Mark& mark) {
        stop_reading(id);
        recorder_.mark(mark);
    }

    void take_gap(TableId id, const Error& gap) {
        if (!options_.recopies_after_gap) throw Error{gap};
        stop_reading(id);
        mark_stale(recorder_, id, gap.message());
        look_soon();
    }

    // A deleted table's last records are still in its stream. Nothing tells its view now, so any may lack its item.
    void see_out(TableId id) {
        if (!streams_.contains(id)) {
            start_reading(id, {.view = service_.address().reads_back ? "KEYS_ONLY" : "NEW_IMAGE"});
        } else if (streams_.at(id).has_ended()) {
            report::info(state().find(id)->schema->name.display() + " was deleted at the source");
            forget(id, mark::TableDropped{id});
        }
    }

    void follow(const Captured& table, bool skips_copy) {
        const TableId id = table.schema.id;
        if (table.gap) take_gap(id, *table.gap);
        if (table.unfit) {
            health_.held_up = table.unfit->error();
            return;
        }
        if (!places_.contains(id)) {
            const Listing listing = list_shards(service_, table.info.stream);
            if (listing.status != "ENABLED") {
                health_.held_up = {ErrorKind::passing,
                                   "the stream of table " + table.info.name + " is not enabled yet"};
                look_soon();
                return;
            }
            StreamPlace& place = places_[id] = StreamPlace::at_start(table.info.stream, listing, service_.time());
            // A table that is in the log has readers, who are owed each change from now on. Older ones may be there
            // already. One whose first copy has yet to begin is not in the log, and no sink knows of it.
            const CapturedTable* known = state().find(id);
            place.awaits_copy = !skips_copy && (known == nullptr || !known->in_log);
            if (!place.awaits_copy) place.from = service_.time();
            if (known != nullptr) mark_stale(recorder_, id, "its stream is followed anew");
            has_moved_ = true;
        }
        if (define(table)) streams_.erase(id);
        if (!streams_.contains(id)) start_reading(id, table.info);
    }

    // True if its rows are other than they were.
    bool define(const Captured& table) {
        const CapturedTable* known = state().find(table.schema.id);
        auto schema = std::make_shared<TableSchema>(table.schema);
        if (known == nullptr) {
            recorder_.mark(mark::TableDefined{schema, 0, table.note});
            return true;
        }
        schema->version = known->schema->version;
        if (*schema == *known->schema && table.note == known->note) return false;
        mark_stale(recorder_, schema->id, "its items are promoted, masked or excluded in another way");
        ++schema->version;
        recorder_.mark(mark::TableAltered{known->schema, schema, table.note});
        return true;
    }

    void start_reading(TableId id, const TableInfo& table) {
        auto layout =
            std::make_shared<const Layout>(state().find(id)->schema, service_.address(), options_.concealment);
        std::shared_ptr<Allowance> allowance = horizon_.allowance_of(id);
        allowance->fit_to(table, service_.address());
        streams_.try_emplace(id, service_, arrivals_, places_.at(id), std::move(layout), table, std::move(allowance));
    }

    // True if anything was recorded.
    bool read() {
        while (!arrivals_.empty()) arrivals_.pop();
        note_copies();
        if (lender_.has_readers()) lender_.collect(shards_to_lend());
        TableId at{};
        try {
            for (auto& [id, stream] : streams_) {
                at = id;
                while (const auto changes = stream.take()) record(stream.layout().schema(), *changes);
                if (stream.has_ended()) look_soon();
                if (lender_.has_readers()) stream.lend_shards(lender_);
            }
            while (auto* due = next_to_ask()) {
                const Clock::time_point goal = horizon_.next_goal();
                if (due->second.next_ask(goal) > Clock::now()) break;
                at = due->first;
                due->second.ask(goal);
            }
        } catch (const Error& error) {
            if (error.code() != error_code::history_gap) throw;
            end_round();
            recorder_.drain();
            take_gap(at, error);
        }
        const bool has_recorded = end_round();
        lender_.post(horizon_.next_goal());
        return has_recorded;
    }

    [[nodiscard]] std::size_t shards_to_lend() const {
        std::size_t shards = 0;
        for (const auto& [id, stream] : streams_) shards += stream.shards_to_lend();
        return shards;
    }

    bool end_round() {
        Clock::time_point read_to = Clock::now();
        for (const auto& [id, stream] : streams_) read_to = std::min(read_to, stream.read_to());
        // A table that has just met a gap must first be followed again.
        const bool is_waiting = streams_.size() < state().tables.size() && !health_.held_up;
        const bool has_arrived = !is_waiting && horizon_.arrive_at(read_to);
        if (!has_arrived && !has_moved_ && !idle_record_.due()) return false;
        if (!is_waiting) stamp_.as_of = std::max(stamp_.as_of, horizon_.as_of(read_to));
        if (recorder_.in_transaction()) {
            recorder_.commit(position(), stamp_.changes);
        } else {
            recorder_.advance(position());
        }
        horizon_.changes = stamp_.changes;
        return true;
    }

    Position position() {
        has_moved_ = false;
        return encode_position(stamp_, places_);
    }

    // A chunk waits for a later position, so the time of its read is in the log before it is.
    void note_copies() {
        const std::map<TableId, ServerTime> scanned = horizon_.scanned_to.copy();
        for (auto& [id, place] : places_) {
            const auto before = std::tuple{place.scanned_to, place.copied_to, place.awaits_copy};
            const bool is_being_copied = state().job_under_way(id) != nullptr;
            if (scanned.contains(id)) place.scanned_to = std::max(place.scanned_to, scanned.at(id));
            if (!is_being_copied) place.copied_to = place.scanned_to;
            if (is_being_copied || !state().find(id)->needs_copy) place.awaits_copy = false;
            has_moved_ |= before != std::tuple{place.scanned_to, place.copied_to, place.awaits_copy};
        }
    }

    void record(const SchemaPtr& schema, const std::vector<ItemChange>& changes) {
        has_moved_ = true;
        const StreamPlace& place = places_.at(schema->id);
        if (place.awaits_copy) return;
        const bool is_late =
            std::ranges::any_of(changes, [&](const ItemChange& each) { return each.time <= place.copied_to; });
        const std::optional<CopyId> leniency = is_late ? ask_for_leniency(schema) : std::nullopt;
        for (const ItemChange& change : changes) {
            if (change.time < place.from) continue;
            ++stamp_.changes;
            recorder_.begin_or_go_on(
                {change.has_expired ? "expired" : change.sequence, {std::to_string(stamp_.changes)}, change.time});
            recorder_.set_place(stamp_.changes);
            const std::size_t bytes = bytes_of(change.row) + (change.before ? bytes_of(*change.before) : 0);
            BatchBuilder& batch = recorder_.add(schema, change.op, bytes);
            Layout::add(batch.columns(), change.row, change.has_only_key ? CellState::absent : CellState::null);
            if (change.before) Layout::add(batch.add_before(), *change.before);
        }
        if (leniency) recorder_.mark(mark::ChunksEnded{*leniency, schema});
    }

    // Returns the copy to end afterwards. A table has one at a time, and that may be for a single sink.
    std::optional<CopyId> ask_for_leniency(const SchemaPtr& schema) {
        if (const CopyJob* job = state().job_under_way(schema->id)) {
            if (!job->audience.empty())
                mark_stale(recorder_, schema->id, "a change from before its last copy came during another");
            return std::nullopt;
        }
        if (state().find(schema->id)->needs_copy) return std::nullopt;
        const CopyId copy{std::to_underlying(state().last_copy) + 1};
        recorder_.mark(mark::CopyRequested{.copy = copy, .table = schema->id, .keys = std::vector<KeyText>(1)});
        recorder_.mark(mark::ChunksBegun{copy, schema, false});
        return copy;
    }

    // Null while no more requests may be sent.
    std::pair<const TableId, TableStream>* next_to_ask() {
        std::size_t requests = 0;
        for (const auto& [id, stream] : streams_) requests += stream.requests();
        if (streams_.empty() || requests >= most_requests) return nullptr;
        const Clock::time_point goal = horizon_.next_goal();
        return &*std::ranges::min_element(streams_, {}, [&](const auto& each) { return each.second.next_ask(goal); });
    }

    void wait(Clock::duration timeout) {
        const auto now = Clock::now();
        Clock::time_point until = now + timeout;
        if (const auto* due = next_to_ask()) until = std::clamp(due->second.next_ask(horizon_.next_goal()), now, until);
        arrivals_.wait(std::chrono::ceil<std::chrono::milliseconds>(until - now));
    }

    [[nodiscard]] Clock::duration lag() const {
        Clock::duration most{};
        for (const auto& [id, stream] : streams_) most = std::max(most, stream.lag());
        return most;
    }

    const SourceOptions& options_;
    Recorder& recorder_;
    std::stop_source halt_;
    const std::stop_callback<std::function<void()>> follow_stop_;
    Service service_;
    Stamp stamp_;
    Horizon horizon_;
    StreamPlaces places_;
    bool has_moved_ = false;  // Since the position was last recorded.
    Interval idle_record_{idle_record_period};
    SourceHealth health_;
    Clock::time_point next_review_;
    Arrivals arrivals_{1};
    Lender lender_;
    std::map<TableId, TableStream> streams_;
};

}  // namespace

std::unique_ptr<SourceSession> open_session(const Address& address, const SourceOptions& options, Recorder& recorder,
                                            const std::stop_token& stop) {
    return std::make_unique<Session>(address, options, recorder, stop);
}

}  // namespace tailrace::dynamodb
