#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <stop_token>

#include "change/frame.h"
#include "pipeline/appender.h"
#include "pipeline/capture_state.h"
#include "pipeline/progress.h"

namespace tailrace {

// What a source writes into. It gathers changes into frames and whole transactions into entries, and keeps the state
// that they add up to. Driven by one thread, but for append_alone(). Destroying it drops what is in no ended entry.
class Recorder {
public:
    // Becomes the log's writer. Without the folder of the row store, it must record no change of a table that is kept.
    Recorder(Log& log, SharedProgress& progress, const std::filesystem::path& row_store = {},
             const std::stop_token& stop = {});

    // As of everything recorded, durable or not.
    [[nodiscard]] const CaptureState& state() const { return state_; }
    [[nodiscard]] const LogId& log_id() const { return log_id_; }

    void begin(Transaction transaction);
    // For transactions that have no position between them, and so must share an entry. One commit() ends them all.
    void begin_or_go_on(Transaction transaction) {
        in_transaction_ = false;
        begin(std::move(transaction));
    }
    // Starts a change of about `bytes`. The caller then gives each column of the result one cell.
    BatchBuilder& add(const SchemaPtr& schema, Op op, std::size_t bytes) {
        while (frame_.full()) cut_frame();
        return frame_.add(schema, op, bytes);
    }
    // Of the changes that follow. See Provenance::place.
    void set_place(std::uint64_t place) { frame_.set_provenance({place}); }
    void commit(Position position, std::uint64_t end_place = 0);
    // Between transactions: the source has nothing more for us before `position`.
    void advance(Position position);
    // Inside a transaction or between two.
    void mark(const Mark& mark);
    // The same, for one sink. An empty `audience` is every consumer.
    void mark(const Mark& mark, const std::string& audience);

    [[nodiscard]] bool in_transaction() const { return in_transaction_; }
    // True if there are changes or marks for end_entry() to append, and not just a position.
    [[nodiscard]] bool has_content() const { return entry_has_frames_ || !frame_.empty(); }
    // Between transactions: sends what was recorded on its way to the disk.
    void end_entry();
    // Ends the entry and waits until it is durable.
    void drain();
    // The same, but appends an entry in any case. So it throws if another writer had taken the log before the call.
    void expect_unfenced();
    [[nodiscard]] bool disk_busy() const { return appender_.busy(); }
    [[nodiscard]] Position durable_position() const;
    // Counts the marks that may have put a table in need of a copy.
    [[nodiscard]] std::uint64_t table_revision() const { return table_revision_; }

    // For the readers of a snapshot, from any thread while nothing else is recorded: appends an entry of its own.
    void append_alone(FrameBuilder& rows);
    void append_alone(const Mark& mark);
    void append_alone(FrameBuilder& rows, std::span<const Mark> marks);

    // Shows `tap` the streamed changes of the tables whose chunked copy is under way. The marks that it records land in
    // the entry of those changes.
    void set_tap(std::function<void(const ChangeBatch&)> tap) { tap_ = std::move(tap); }

private:
    std::unique_ptr<LogWriter> take_log(Log& log, const std::filesystem::path& row_store, const std::stop_token& stop);
    void cut_frame();
    [[nodiscard]] std::vector<TableId> tapped_tables() const;
    Appender::Item finish(FrameBuilder& frame, bool ends_entry);
    void add_mark(FrameBuilder& frame, const Mark& mark);
    void show(const Mark& mark);
    void show_table(Progress& shown, TableId id) const;

    SharedProgress& progress_;
    const LogId log_id_;
    std::set<TableId> in_store_;  // At the start.
    CaptureState state_;
    Appender appender_;
    Position recovered_position_;
    FrameBuilder frame_;
    Timestamp time_;  // Of the latest commit or copy, which is the time that the log keeps.
    bool in_transaction_ = false;
    bool entry_has_frames_ = false;
    bool position_moved_ = false;
    std::uint64_t table_revision_ = 0;
    std::function<void(const ChangeBatch&)> tap_;
    FrameDecoder tap_decoder_;
    std::mutex alone_mutex_;
};

}  // namespace tailrace
