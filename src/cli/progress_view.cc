#include "cli/progress_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace tailrace::cli {
namespace {

constexpr std::size_t most_bars = 6;
constexpr std::size_t bar_cells = 16;
constexpr double smoothing_seconds = 2;

std::string bar(const TableProgress& table, std::uint64_t expected, double per_second) {
    // The expected count is an estimate, so only the end of the copy makes it 100%.
    const double done =
        std::min(0.99, static_cast<double>(table.rows) / static_cast<double>(std::max<std::uint64_t>(expected, 1)));
    const auto filled = static_cast<std::size_t>(done * bar_cells);
    std::string left = "finishing";
    if (expected > table.rows)
        left = per_second >= 1 ? human_duration(static_cast<double>(expected - table.rows) / per_second) + " left" : "";
    return fmt::format("  {:<24.24} [{}{}] {:>2.0f}% {:>9} rows/s  {}", table.name, std::string(filled, '#'),
                       std::string(bar_cells - filled, '-'), done * 100,
                       human_count(static_cast<std::uint64_t>(per_second)), left);
}

}  // namespace

double ProgressView::rate(const std::string& key, std::uint64_t rows) {
    Meter& meter = meters_.try_emplace(key, rows, now_).first->second;
    const double seconds = std::chrono::duration<double>(now_ - meter.time).count();
    if (seconds < 0.1) return meter.per_second;
    const double latest = static_cast<double>(rows - std::min(rows, meter.rows)) / seconds;
    const double weight = meter.per_second == 0 || latest == 0 ? 1 : std::min(1.0, seconds / smoothing_seconds);
    meter = {rows, now_, meter.per_second + ((latest - meter.per_second) * weight)};
    return meter.per_second;
}

void ProgressView::add_lines(std::vector<std::string>& lines, const std::string& name, const Progress& progress,
                             const Progress& source) {
    const std::uint64_t rows = total_rows(progress);
    const auto per_second = static_cast<std::uint64_t>(rate(name, rows));
    std::string line = fmt::format("{:<12} {:<9}  {}, {}/s", name, to_text(progress.activity), counted(rows, "row"),
                                   human_count(per_second));
    if (progress.activity == Activity::streaming) line += ", lag " + human_duration(progress.lag_seconds);
    if (progress.activity == Activity::copying) {
        const auto done = std::ranges::count_if(
            progress.tables, [](const auto& table) { return table.second.phase == TablePhase::current; });
        line += fmt::format(", {} of {} done", done, counted(source.tables.size(), "table"));
    }
    if (const std::string held = held_amount(held_, progress); progress.held_bytes && !held.empty())
        line += ", " + held;
    lines.push_back(std::move(line));

    std::size_t bars = 0;
    for (const auto& [id, table] : progress.tables) {
        if (progress.activity != Activity::copying || table.phase != TablePhase::copying || ++bars > most_bars)
            continue;
        const auto at_source = source.tables.find(id);
        const std::uint64_t expected = at_source != source.tables.end() ? at_source->second.expected_rows : 0;
        lines.push_back(bar(table, expected, rate(name + " " + table.name, table.rows)));
    }
}

std::vector<std::string> ProgressView::lines(const SourceStatus& status, Clock::time_point now) {
    now_ = now;
    std::vector<std::string> lines;
    add_lines(lines, status.name, status.progress, status.progress);
    for (const SinkStatus& sink : status.sinks) add_lines(lines, sink.name, sink.progress, status.progress);
    return lines;
}

}  // namespace tailrace::cli
