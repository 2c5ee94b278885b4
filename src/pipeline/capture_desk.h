#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "change/mark.h"

namespace tailrace {

struct CopyRequest {
    std::vector<TableId> tables;  // None: every table.
    std::string sink;             // Empty: every sink.
    std::string condition;        // Only the rows for which it is true, in the source's SQL.
    std::vector<KeyText> keys;    // Only these rows, of one table. A key without a row is deleted.
    bool rejoin = false;          // The sink gives up its place in the log, and starts again from the copies.
};

// Where other threads reach the capture of one source. It outlives the loops, and is safe to call from any thread.
//
// Requests are taken between transactions. They wait while the source is away or a whole copy runs, and fail when
// capture ends. A request that cannot be met fails with an Error.
class CaptureDesk {
public:
    // Gives the entry that holds the request, once that is durable. The copies follow, also after a restart.
    std::future<Offset> request_copy(CopyRequest request);
    // Gives an offset before which the log holds everything that the source had committed at the call.
    std::future<Offset> catch_up();

    // Call before capture starts, for each sink whose delivery will: with `once`, capture stays until they have joined.
    void expect_sink(const std::string& sink);
    // With CaptureOptions::confirm_for_sinks: every sink has all before `position`, durably.
    void acknowledge(Position position);

    // The rest is for the loops.

    struct Errand {
        std::optional<CopyRequest> copy;  // None: catch up.
        std::promise<Offset> answer;
    };

    [[nodiscard]] bool has_errands() const { return has_errands_; }
    std::deque<Errand> take_errands();
    void open();
    // Fails the errands that wait, and those that come.
    void close();
    static void turn_down(Errand& errand);
    [[nodiscard]] Position acknowledged() const;

    // Replaces the tables of which the sink needs every cell and old image.
    void want_whole_rows(const std::string& sink, std::set<TableId> tables);
    [[nodiscard]] bool is_wanted_whole(TableId table) const;
    [[nodiscard]] std::set<TableId> wanted_whole_by(const std::string& sink) const;
    void sink_arrived(const std::string& sink);
    [[nodiscard]] bool expects_sinks() const;
    // The next entry that the sink will commit, or nothing once it is not delivering.
    void report(const std::string& sink, std::optional<Offset> offset);
    // True if a sink of the audience is at work on the entries before `offset`. One that seems stuck does not count.
    [[nodiscard]] bool is_working_before(Offset offset, const std::string& audience) const;

private:
    struct Report {
        Offset offset{};
        Clock::time_point time;
    };

    std::future<Offset> post(std::optional<CopyRequest> copy);

    std::atomic<bool> has_errands_ = false;
    mutable std::mutex mutex_;  // Guards every member below.
    std::deque<Errand> errands_;
    bool closed_ = false;
    Position acknowledged_;
    std::set<std::string> expected_;
    std::map<std::string, Report> reports_;
    std::map<std::string, std::set<TableId>> wanted_whole_;
};

}  // namespace tailrace
