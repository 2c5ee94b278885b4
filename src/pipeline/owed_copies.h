#pragma once

#include <functional>
#include <future>
#include <set>

#include "log/log.h"
#include "pipeline/capture_desk.h"

namespace tailrace {

// The copies that one sink must ask for by itself: of tables that it has newly come to take, or that are unfit. Nothing
// here is stored, since each session finds those tables again. Driven by one thread.
class OwedCopies {
public:
    OwedCopies(const Log& log, CaptureDesk* desk, std::string sink) : log_(log), desk_(desk), sink_(std::move(sink)) {}

    // Those of the log's tables that `is_lacking`, and that are not waiting for a copy anyway.
    [[nodiscard]] std::set<TableId> among_the_logs(const std::function<bool(const TableSchema&)>& is_lacking) const;

    // `tables` need a copy that begins at `from` or later. Asks for it, unless one is sure to. Does not wait.
    void see_to(const std::set<TableId>& tables, Offset from);
    // Takes no copy as sure any more.
    void look_again() { seen_to_.clear(); }

private:
    [[nodiscard]] std::set<TableId> without_coming_copy(std::set<TableId> tables, Offset from) const;

    const Log& log_;
    CaptureDesk* const desk_;
    const std::string sink_;
    std::set<TableId> seen_to_;
    std::vector<std::future<Offset>> answers_;
    Clock::time_point ask_again_at_;
};

}  // namespace tailrace
