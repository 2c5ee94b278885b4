// A source restored from a file-level backup keeps its system identifier, its timeline and the slot. Once its WAL has
// grown past our position, Postgres would start there without a word, and skip the commits that it made in between.
//
// So where the slot allows it we start early, at the last commit that we have, and hold the server to our history: that
// commit must come again, with the same xid and time, and no other change may come before our position. Say the log
// ends at 170 with its last commit at 150:
//
//   slot at 120 (the source crashed and forgot some confirmations)   start at 150, see the same commit, go on at 170
//   slot at 120 (restored)                                           start at 150, see no such commit: stop
//   slot at 160 (restored, with a new commit at 165)                 start at 160, see a change before 170: stop
//
// Nothing is confirmed until the stream has passed our position, since that would move the slot past the evidence.
//
// A spool is a recording of such a stream, and is played in the same way before the live one is opened. It is our own,
// so what it holds from before our position is skipped unchecked.
#include "connectors/postgres/source_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "connectors/postgres/errors.h"
#include "connectors/postgres/source_history.h"
#include "connectors/postgres/source_link.h"
#include "connectors/postgres/source_rows.h"
#include "connectors/postgres/source_stall.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr int messages_per_read = 256;
constexpr auto caught_up_after = 5ms;

// How long we can nap on loopback before the server's send buffer, of 4 MiB by default, is likely to be full.
class NapLength {
public:
    void received(std::size_t bytes) { bytes_ += bytes; }
    void ran_dry() {
        const std::size_t bytes = std::exchange(bytes_, 0);
        length_ = std::clamp<Clock::duration>(bytes > most_bytes ? length_ * 3 / 4 : length_ * 9 / 8, 1ms, longest);
    }
    [[nodiscard]] Clock::duration length() const { return length_; }

private:
    static constexpr std::size_t most_bytes = std::size_t{2} << 20U;
    static constexpr auto longest = 20ms;

    std::size_t bytes_ = 0;
    Clock::duration length_ = longest;
};

class Stream final : public ChangeStream {
public:
    Stream(StreamContext context, const std::optional<SpoolExtent>& spool, Lsn until)
        : context_(std::move(context)),
          until_(until),
          recorder_(context_.recorder),
          rows_(context_.tables, recorder_),
          position_(WalPosition::decode(recorder_.state().position)),
          stall_(context_.options.stall_timeout, context_.stall_restarts) {
        position_.timeline = context_.server.timeline;
        position_.from_standby = context_.server.standby;
        if (spool) {
            spool_.emplace(context_.options.spool, *spool);
            spool_end_ = spool->end.lsn;
            replaying_ = spool->from < position_.lsn;
        } else {
            connect();
        }
    }

    Outcome read() override {
        for (int left = messages_per_read; left > 0 && !reached(); --left) {
            const std::optional<std::string_view> message = spool_ ? spool_->next() : receive();
            if (!message && spool_) {
                leave_spool();
                break;
            }
            if (!message) {
                nap_.ran_dry();
                mind_standstill();
                return Outcome::dry;
            }
            nap_.received(message->size());
            WireReader in{*message};
            const char kind = in.letter();
            if (kind == 'k') {
                on_keepalive(read_keepalive(in));
            } else if (kind != 'w') {
                WireReader::malformed();
            } else if (on_data(in, message->size()) == 'C') {
                break;
            }
        }
        return reached() ? Outcome::reached : Outcome::more;
    }

    void wait(Clock::duration timeout) override {
        if (link_) link_->wait(timeout);
    }
    [[nodiscard]] Clock::duration lag() const override {
        if (!spool_ || transaction_.xid == 0) return lag_;
        return std::max<Clock::duration>(wall_time() - commit_time(), {});
    }

    [[nodiscard]] Clock::duration longest_nap() const override {
        return link_ && link_->is_loopback() ? nap_.length() : ChangeStream::longest_nap();
    }

    // A sink's position from before a gap may be beyond the log's, and must not move the new slot.
    void confirm(const Position& position) override {
        const Lsn durable = WalPosition::decode(recorder_.durable_position()).lsn;
        if (spool_end_ != Lsn{} && durable >= spool_end_) {
            discard_spool(context_.options.spool);
            spool_end_ = {};
        }
        const Lsn lsn = WalPosition::decode(position).lsn;
        if (link_ && !replaying_ && lsn <= durable) link_->confirm(lsn);
    }
    void close() override {
        if (link_) link_->close();
    }

private:
    [[nodiscard]] bool reached() const { return until_ != Lsn{} && !replaying_ && position_.lsn >= until_; }
    [[nodiscard]] Timestamp commit_time() const {
        return Timestamp{std::chrono::microseconds{transaction_.time + epoch_shift_micros}};
    }

    void connect() {
        const Lsn confirmed = context_.checked_slot();
        const CommitId& last = position_.last_commit;
        replaying_ = confirmed < position_.lsn && last.lsn < position_.lsn;
        last_commit_due_ = last.xid != 0 && confirmed <= last.lsn;
        try {
            link_.emplace(context_.address, context_.stop,
                          StreamStart{slot_name(context_.options), context_.tables.streamed_publications(),
                                      std::max(confirmed, last.lsn), confirmed});
        } catch (const Error& error) {
            throw explain(error);
        }
        context_.checked_slot();  // Only now can no one else move it.
    }

    void leave_spool() {
        if (in_transaction_) WireReader::malformed();
        spool_.reset();
        pass(spool_end_);
        if (!reached()) connect();
    }

    std::optional<std::string_view> receive() {
        try {
            return link_->receive();
        } catch (const Error& error) {
            throw explain(error);
        }
    }

    [[nodiscard]] Error explain(const Error& error) const {
        if (error.kind() == ErrorKind::passing || error.code().starts_with("28")) return error;
        context_.checked_slot();
        if (error.code() == sqlstate::undefined_file) return history_gap(error.message());
        const bool encoding = error.code() == "22P05" || error.code() == "22021";
        const std::string first = encoding ? "The WAL holds text that is not valid in the database's encoding, and it "
                                             "cannot be skipped. Correct the value at the source. "
                                           : "If the stream cannot get past this: ";
        return {error.kind(), error.message(), first + start_again(context_.options.name), error.code()};
    }

    void mind_standstill() {
        const auto now = Clock::now();
        if (std::exchange(moved_, false)) {
            stall_.moved();
            still_since_ = now;
            next_look_ = now + stall_.period();
            return;
        }
        if (!in_transaction_ && now - still_since_ > caught_up_after) lag_ = {};
        if (now < next_look_) return;
        next_look_ = now + stall_.period();
        if (const auto stall = stall_.look(look_at_sender(context_.control, link_->pid()), sent_, now)) {
            end_sender(context_.control, link_->pid());
            throw Error{*stall};
        }
        link_->ping();
    }

    // Between transactions, its position is ours too.
    void on_keepalive(const Keepalive& keepalive) {
        stall_.answered();
        moved_ |= std::exchange(sent_, keepalive.sent) != keepalive.sent;
        if (!in_transaction_) pass(keepalive.sent);
        if (!keepalive.wants_reply) return;
        if (!in_transaction_) recorder_.drain();
        link_->answer(in_transaction_ ? Lsn{} : keepalive.sent);
    }

    // Returns the message's type.
    char on_data(WireReader& in, std::size_t bytes) {
        moved_ = true;
        const auto [start, sent_at] = read_data_header(in);
        recorder_.set_place(std::to_underlying(start));
        const char type = in.letter();
        switch (type) {
            case 'B': begin(read_begin(in)); break;
            case 'C': commit(read_commit(in)); break;
            case 'R': on_relation(read_relation(in)); break;
            case 'I':
            case 'U':
            case 'D':
                read_row(type, in, row_);
                if (is_new({&row_.relation, 1})) rows_.record(type, row_, bytes);
                break;
            case 'T': on_truncate(read_truncate(in)); break;
            case 'M': on_message(read_logical_message(in)); break;
            case 'O':  // The source may be a subscriber itself, and its rows count like any other.
            case 'Y': break;
            default: WireReader::malformed();
        }
        if (type != 'M') lag_ = std::chrono::microseconds{std::max<std::int64_t>(sent_at - transaction_.time, 0)};
        return type;
    }

    // A description from before our position may be of a shape that the log has left behind. It counts only once a new
    // change uses it, which is when a stream that started at our position would have sent it.
    void on_relation(RelationMessage message) {
        const Oid oid = message.oid;
        if (replaying_) {
            undescribed_[oid] = std::move(message);
        } else {
            undescribed_.erase(oid);
            rows_.describe(std::move(message), transaction_.xid);
        }
    }

    void on_truncate(const std::vector<Oid>& relations) {
        if (is_new(relations)) rows_.truncate(relations);
    }

    void begin(CommitId transaction) {
        if (transaction == position_.last_commit) last_commit_due_ = false;
        pass_before(transaction.lsn);
        if (reached()) return;
        transaction_ = transaction;
        rows_.begin(transaction);
        in_transaction_ = true;
        has_changes_ = false;
        if (replaying_) return;
        recorder_.begin({std::to_string(transaction.xid), {to_text(transaction.lsn)}, commit_time()});
    }

    void commit(Lsn end) {
        if (!std::exchange(in_transaction_, false)) WireReader::malformed();
        if (replaying_) {
            pass(end);
            return;
        }
        position_.lsn = end;
        if (has_changes_) position_.last_commit = transaction_;
        recorder_.commit(position_.encode(), std::to_underlying(end));
    }

    // Call for each change: whether its transaction is known to be in the log. A change to a table that is not captured
    // makes it the last commit too, since the table may be captured by the time that we replay from there.
    bool is_repeat() {
        if (!in_transaction_) WireReader::malformed();
        has_changes_ = true;
        return replaying_ && (spool_ || transaction_ == position_.last_commit);
    }

    bool is_new(std::span<const Oid> relations) {
        if (is_repeat()) return false;
        if (replaying_) {
            if (std::ranges::any_of(relations, [&](Oid oid) { return rows_.is_captured(oid); })) diverged();
            return false;
        }
        if (undescribed_.empty()) [[likely]]
            return true;
        for (const Oid oid : relations) {
            if (auto held = undescribed_.extract(oid)) rows_.describe(std::move(held.mapped()), transaction_.xid);
        }
        return true;
    }

    void on_message(const LogicalMessage& message) {
        if (message.prefix == own_message_prefix) return;
        if (!message.transactional) {
            if (message.end <= position_.lsn) return;
            pass(message.end);
            if (position_.lsn < message.end) return;
        } else {
            if (is_repeat()) return;
            if (replaying_) diverged();
        }
        recorder_.mark(mark::Message{std::string(message.prefix), std::string(message.content), message.transactional,
                                     message.transactional ? std::to_string(transaction_.xid) : "",
                                     message.transactional ? commit_time() : wall_time(),
                                     std::to_underlying(message.end)});
    }

    // Every commit that starts before `lsn` has been sent.
    void pass_before(Lsn lsn) {
        if (last_commit_due_ && lsn > position_.last_commit.lsn) diverged();
        if (lsn >= position_.lsn) replaying_ = false;
        if (until_ != Lsn{} && lsn >= until_) move_to(until_);
    }

    void pass(Lsn lsn) {
        pass_before(lsn);
        if (!reached()) move_to(lsn);
    }

    void move_to(Lsn lsn) {
        if (lsn <= position_.lsn) return;
        position_.lsn = lsn;
        recorder_.advance(position_.encode());
    }

    [[noreturn]] void diverged() const {
        throw history_gap(
            fmt::format("the source's history before {} is not the one in the log: it was restored from a backup",
                        to_text(position_.lsn)));
    }

    const StreamContext context_;
    const Lsn until_;
    Recorder& recorder_;
    RowDecoder rows_;
    RowMessage row_;
    WalPosition position_;
    bool replaying_ = false;
    bool last_commit_due_ = false;
    std::unordered_map<Oid, RelationMessage> undescribed_;
    CommitId transaction_;
    bool in_transaction_ = false;
    bool has_changes_ = false;
    Clock::duration lag_{};
    NapLength nap_;

    StallWatch stall_;
    bool moved_ = true;  // Since the stream last ran dry.
    Lsn sent_{};
    Clock::time_point still_since_;
    Clock::time_point next_look_;

    std::optional<SpoolReader> spool_;     // While it is being played.
    Lsn spool_end_{};                      // Zero once it is discarded.
    std::optional<ReplicationLink> link_;  // From then on.
};

}  // namespace

std::unique_ptr<ChangeStream> open_stream(StreamContext context, const std::optional<SpoolExtent>& spool, Lsn until) {
    return std::make_unique<Stream>(std::move(context), spool, until);
}

}  // namespace tailrace::postgres
