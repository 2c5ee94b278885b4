#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "change/frame.h"
#include "log/log.h"
#include "pipeline/faults.h"
#include "pipeline/script.h"

namespace tailrace {

// A real log that knows which position has been synced. A writer that fails loses every entry that it had not synced,
// as in a power cut. (FakeDisk serves only one thread.)
class WatchedLog final : public Log {
public:
    WatchedLog(std::unique_ptr<Log> real, Faults& faults) : real_(std::move(real)), faults_(faults) {}

    std::atomic<std::size_t> synced = 0;
    std::atomic<std::size_t> largest_frame = 0;
    std::atomic<bool> holds_syncs = false;  // Notify after clearing it.
    std::atomic<bool> sync_is_held = false;

    LogId id() const override { return real_->id(); }
    Offset begin() const override { return real_->begin(); }
    Offset end() const override { return real_->end(); }
    std::optional<Cursor> cursor_at(Offset offset) const override { return real_->cursor_at(offset); }
    Offset offset_for_time(Timestamp time) const override { return real_->offset_for_time(time); }
    RestartPoint last_restart_point() const override { return real_->last_restart_point(); }
    std::uint64_t stored_bytes() const override { return real_->stored_bytes(); }
    std::unique_ptr<LogReader> read_from(Offset offset) const override { return real_->read_from(offset); }
    std::unique_ptr<LogWriter> open_writer() override { return std::make_unique<Writer>(*this); }
    void retain(const Retention& retention, Offset needed, Timestamp now) override {
        real_->retain(retention, needed, now);
    }

private:
    class Writer final : public LogWriter {
    public:
        explicit Writer(WatchedLog& log) : log_(log), real_(log.real_->open_writer()) {}

        void append(std::string_view payload, bool ends_entry, Timestamp time) override {
            log_.faults_.at("log append");
            log_.largest_frame = std::max(log_.largest_frame.load(), payload.size());
            // An unfinished entry may go straight through, since recovery cuts it off.
            if (ends_entry || !unsynced_.empty()) {
                unsynced_.push_back({std::string(payload), ends_entry, time});
            } else {
                real_->append(payload, false, time);
            }
        }

        void sync() override {
            log_.sync_is_held = log_.holds_syncs.load();
            log_.holds_syncs.wait(true);
            log_.faults_.at("log sync");
            std::size_t reached = log_.synced;
            for (const Unsynced& frame : std::exchange(unsynced_, {})) {
                real_->append(frame.payload, frame.ends_entry, frame.time);
                if (frame.ends_entry) reached = count_at(FrameDecoder::decode_without_changes(frame.payload).position);
            }
            real_->sync();
            log_.synced = reached;
            wants_restart_point_ |= real_->wants_restart_point();
            log_.faults_.at("log synced");
        }

        bool wants_restart_point() const override { return wants_restart_point_; }

        void add_restart_point(std::string_view state) override {
            sync();
            log_.faults_.at("log restart point");
            real_->add_restart_point(state);
            wants_restart_point_ = false;
        }

    private:
        struct Unsynced {
            std::string payload;
            bool ends_entry = false;
            Timestamp time;
        };

        WatchedLog& log_;
        std::unique_ptr<LogWriter> real_;
        std::vector<Unsynced> unsynced_;
        bool wants_restart_point_ = false;
    };

    std::unique_ptr<Log> real_;
    Faults& faults_;
};

}  // namespace tailrace
