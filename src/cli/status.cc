#include "control/status.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"
#include "control/held_history.h"
#include "control/place_name.h"
#include "control/view_source.h"

namespace tailrace::cli {
namespace {

std::string details(const Progress& progress, bool of_sink) {
    std::string text;
    if (progress.error) text += with_remedy("  last error", progress.error->message(), progress.error->remedy());
    for (const Problem& warning : progress.warnings) text += with_remedy("  warning", warning.message, warning.fix());
    std::multimap<std::string_view, const TableProgress*> by_name;
    std::size_t width = 0;
    for (const auto& [id, table] : progress.tables) {
        by_name.emplace(table.name, &table);
        width = std::max(width, table.name.size());
    }
    for (const auto& [name, table] : by_name) {
        text += fmt::format("    {:<{}}  {:<10}  {:>13} {}", name, width, to_text(table->phase, of_sink),
                            human_count(table->rows), table->rows == 1 ? "row" : "rows");
        if (table->copies_queued > 0) text += fmt::format(", copies queued {}", table->copies_queued);
        text += "\n";
    }
    return text;
}

std::string state_of(const Progress& progress, const std::string& worker) {
    return fmt::format("{}{}", to_text(progress.activity), worker.empty() ? "" : ", on worker " + worker);
}

std::string describe(const views::ViewStatus& view, bool is_running) {
    std::string text = fmt::format("\nview {}{}: {}\n  ", view.name,
                                   view.from.empty() ? "" : " (from " + join(view.from) + ")", to_text(view.state));
    if (is_running) text += fmt::format("lag {}, ", human_duration(view.lag_seconds));
    text +=
        fmt::format("{}, state {}", counted(static_cast<std::uint64_t>(view.rows), view.is_stream ? "event" : "row"),
                    human_size(static_cast<std::uint64_t>(view.state_bytes)));
    if (view.late_rows > 0) text += ", " + counted(view.late_rows, "late row");
    text += "\n";
    if (view.parked_rows > 0) {
        text += fmt::format("  {} parked; `tailrace rejects {}` lists them\n",
                            counted(static_cast<std::uint64_t>(view.parked_rows), "row"), view.name);
    }
    return view.message.empty() ? text : text + with_remedy("  cause", view.message, view.remedy);
}

std::string describe_views(const SourceStatus& source) {
    Progress capture = source.progress;
    capture.tables.clear();
    std::string text =
        fmt::format("source {}: {}\n  {}, log on disk {}\n{}", source.name, state_of(capture, source.worker),
                    counted(source.views.size(), "view"), human_size(source.disk_bytes), details(capture, false));
    for (const views::ViewStatus& view : source.views) text += describe(view, source.running);
    return text;
}

std::string describe_capture(const SourceStatus& source, HeldHistory held) {
    const Progress& capture = source.progress;
    std::string text =
        fmt::format("source {} ({}): {}\n  ", source.name, source.label, state_of(capture, source.worker));
    if (!capture.position.encoded.empty()) text += fmt::format("position {}, ", capture.position.display());
    if (source.running) text += fmt::format("lag {}, ", human_duration(capture.lag_seconds));
    text += counted(total_rows(capture), "row");
    if (const std::string amount = held_amount(held, capture); !amount.empty()) text += ", " + amount;
    if (capture.room_bytes) text += fmt::format(" with room for {} more", human_size(*capture.room_bytes));
    text += fmt::format(", log on disk {}\n", human_size(source.disk_bytes));
    return text + details(capture, false);
}

std::string describe(const SourceStatus& source, HeldHistory held) {
    std::string text = is_views(source.label) ? describe_views(source) : describe_capture(source, held);
    for (const SinkStatus& sink : source.sinks) {
        text += fmt::format("\nsink {} ({}): {}\n  ", sink.name, sink.label, state_of(sink.progress, sink.worker));
        if (source.running) text += fmt::format("lag {}, ", human_duration(sink.progress.lag_seconds));
        text += fmt::format("{}, log entries to deliver {}\n", counted(total_rows(sink.progress), "row"),
                            human_count(source.lag_entries(sink)));
        if (sink.progress.parked_changes > 0) {
            text += fmt::format("  {} parked; `tailrace rejects {}` lists them\n",
                                counted(sink.progress.parked_changes, "change"), sink.name);
        }
        text += details(sink.progress, true);
    }
    return printable(text);
}

}  // namespace

Exit status_command(const Arguments& arguments) {
    const DataDirectory directory{arguments.data};
    const std::vector<SourceStatus> sources = read_status(directory, &resolve_address);
    if (sources.empty())
        report::info(fmt::format("Nothing is synced in {}. {}", place_name(directory),
                                 common_place(directory.root()) ? "Start a worker with files, or apply some."
                                                                : "Check --data, or see `tailrace sync --help`."));
    std::vector<std::string> texts;
    texts.reserve(sources.size());
    for (const SourceStatus& source : sources) texts.push_back(describe(source, held_history(directory, source.name)));
    report::output(arguments.json ? to_json(sources) : join(texts, "\n"));
    return Exit::done;
}

}  // namespace tailrace::cli
