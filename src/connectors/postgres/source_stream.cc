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
#include "connectors/postgres/source_stream.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/calendar.h"
#include "connectors/postgres/source_link.h"
#include "connectors/postgres/source_rows.h"
#include "connectors/postgres/source_slot.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr int messages_per_read = 256;
constexpr auto ping_after = 5s;
constexpr auto loopback_nap = 30ms;
constexpr auto caught_up_after = 5ms;

std::string start_command(const StreamOptions& options, const SourceTables& tables, Lsn from) {
    const std::string slot = slot_name(options.source_name);
    std::string publications;
    for (const std::string& name : tables.streamed_publications()) append_item(publications, quote(name), ",");
    return fmt::format("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {}{})", quote(slot),
                       to_text(from), literal(publications), options.server_version >= 14 ? ", messages 'true'" : "");
}

class Stream final : public ChangeStream {
public:
    Stream(const Address& address, StreamOptions options, SourceTables& tables, Recorder& recorder,
           const std::stop_token& stop)
        : options_(std::move(options)),
          recorder_(recorder),
          rows_(tables, recorder),
          position_(WalPosition::decode(recorder.state().position)),
          replaying_(options_.slot_confirmed < position_.lsn && position_.last_commit.lsn < position_.lsn),
          last_commit_due_(position_.last_commit.xid != 0 && options_.slot_confirmed <= position_.last_commit.lsn),
          link_(address, stop,
                start_command(options_, tables, std::max(options_.slot_confirmed, position_.last_commit.lsn))) {}

    Outcome read() override {
        for (int left = messages_per_read; left > 0 && !reached(); --left) {
            const std::optional<std::string_view> message = receive();
            if (!message) {
                mind_silence();
                return Outcome::dry;
            }
            silent_since_.reset();
            WireReader in{*message};
            const char kind = in.letter();
            if (kind == 'k') {
                on_keepalive(in);
            } else if (kind != 'w') {
                WireReader::malformed();
            } else if (on_data(in, message->size()) == 'C') {
                break;
            }
        }
        return reached() ? Outcome::reached : Outcome::more;
    }

    void wait(Clock::duration timeout) override { link_.wait(timeout); }
    [[nodiscard]] Clock::duration lag() const override { return lag_; }

    // On loopback the server pays for delivering each packet too, and the kernel buffers megabytes.
    [[nodiscard]] Clock::duration longest_nap() const override {
        return link_.is_loopback() ? loopback_nap : ChangeStream::longest_nap();
    }

    void confirm(const Position& position) override {
        if (!replaying_) link_.confirm(WalPosition::decode(position).lsn);
    }
    void close() override { link_.close(); }

private:
    [[nodiscard]] bool reached() const {
        return options_.until != Lsn{} && !replaying_ && position_.lsn >= options_.until;
    }

    std::optional<std::string_view> receive() {
        try {
            return link_.receive();
        } catch (const Error& error) {
            if (error.kind() == ErrorKind::passing) throw;
            const bool encoding = error.code() == "22P05" || error.code() == "22021";
            const std::string first =
                encoding ? "The WAL holds text that is not valid in the database's encoding, and it cannot "
                           "be skipped. Correct the value at the source. "
                         : "If the stream cannot get past this: ";
            throw Error{error.kind(), error.message(), first + start_again(options_.source_name), error.code()};
        }
    }

    void mind_silence() {
        const auto now = Clock::now();
        if (!silent_since_) {
            silent_since_ = now;
            ping_.postpone(ping_after);
        } else if (now - *silent_since_ > *options_.patience) {
            *options_.patience *= 2;
            throw Error{ErrorKind::passing, "the source has stopped answering"};
        } else if (ping_.due()) {
            link_.send_status(true);
        }
        if (!in_transaction_ && now - *silent_since_ > caught_up_after) lag_ = {};
    }

    // Its position is past every commit sent so far, so between transactions it is ours too.
    void on_keepalive(WireReader& in) {
        const Lsn sent = in.lsn();
        in.number<std::int64_t>();
        const bool wants_reply = in.letter() != 0;
        if (!in_transaction_) pass(sent);
        if (!wants_reply) return;
        // A server that is shutting down waits until we have confirmed all that it sent.
        if (!in_transaction_) recorder_.drain();
        confirm(recorder_.durable_position());
        link_.send_status();
    }

    // Returns the message's type.
    char on_data(WireReader& in, std::size_t bytes) {
        in.take(2 * sizeof(Lsn));
        const auto sent_at = in.number<std::int64_t>();
        const char type = in.letter();
        switch (type) {
            case 'B': begin(read_begin(in)); break;
            case 'C': commit(read_commit(in)); break;
            case 'R': rows_.describe(read_relation(in), transaction_.xid); break;
            case 'I':
            case 'U':
            case 'D':
                read_row(type, in, row_);
                if (is_new({&row_.relation, 1})) rows_.record(type, row_, bytes);
                break;
            case 'T': {
                const std::vector<Oid> relations = read_truncate(in);
                if (is_new(relations)) rows_.truncate(relations);
                break;
            }
            case 'M': on_message(read_logical_message(in)); break;
            case 'O':  // The source may be a subscriber itself, and its rows count like any other.
            case 'Y': break;
            default: WireReader::malformed();
        }
        if (type != 'M') lag_ = std::chrono::microseconds{std::max<std::int64_t>(sent_at - transaction_.time, 0)};
        return type;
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
        const Timestamp time{std::chrono::microseconds{transaction.time + epoch_shift_micros}};
        recorder_.begin({std::to_string(transaction.xid), {to_text(transaction.lsn)}, time});
    }

    void commit(Lsn end) {
        if (!std::exchange(in_transaction_, false)) WireReader::malformed();
        if (replaying_) {
            pass(end);
            return;
        }
        position_.lsn = end;
        if (has_changes_) position_.last_commit = transaction_;
        recorder_.commit(position_.encode());
    }

    // Whether a change that belongs in the log is not there yet.
    bool is_new() {
        if (!in_transaction_) WireReader::malformed();
        if (replaying_ && transaction_ != position_.last_commit) diverged();
        has_changes_ = true;
        return !replaying_;
    }

    // A change to a table that is not in the log counts too, since the table may be by the time that we start again.
    bool is_new(std::span<const Oid> relations) {
        return (!replaying_ || std::ranges::any_of(relations, [&](Oid oid) { return rows_.is_captured(oid); })) &&
               is_new();
    }

    void on_message(const LogicalMessage& message) {
        if (message.prefix == own_message_prefix) return;
        if (!message.transactional) {
            if (message.end <= position_.lsn) return;
            pass(message.end);
            if (position_.lsn < message.end) return;
        } else if (!is_new()) {
            return;
        }
        recorder_.mark(mark::Message{std::string(message.prefix), std::string(message.content), message.transactional});
    }

    // Every commit that starts before `lsn` has been sent.
    void pass_before(Lsn lsn) {
        if (last_commit_due_ && lsn > position_.last_commit.lsn) diverged();
        if (lsn >= position_.lsn) replaying_ = false;
        if (options_.until != Lsn{} && lsn >= options_.until) move_to(options_.until);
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
        throw Error{
            ErrorKind::needs_person,
            fmt::format("the source's history before {} is not the one in the log: it was restored from a backup",
                        to_text(position_.lsn)),
            start_again(options_.source_name)};
    }

    const StreamOptions options_;
    Recorder& recorder_;
    RowDecoder rows_;
    RowMessage row_;
    WalPosition position_;
    bool replaying_;
    bool last_commit_due_;
    CommitId transaction_;
    bool in_transaction_ = false;
    bool has_changes_ = false;
    Clock::duration lag_{};
    std::optional<Clock::time_point> silent_since_;
    Interval ping_{ping_after};
    ReplicationLink link_;
};

}  // namespace

std::unique_ptr<ChangeStream> open_stream(const Address& address, const StreamOptions& options, SourceTables& tables,
                                          Recorder& recorder, const std::stop_token& stop) {
    return std::make_unique<Stream>(address, options, tables, recorder, stop);
}

}  // namespace tailrace::postgres
