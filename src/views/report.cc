#include "views/report.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "log/common_files.h"
#include "views/dataflow.h"

namespace tailrace::views {
namespace {

using Told = nlohmann::ordered_json;

constexpr int report_format = 1;
constexpr const char* status_file = "view-status.json";
constexpr const char* details_file = "view-details.json";
constexpr std::array<std::string_view, 6> state_names{"idle", "waiting", "streaming", "stopped", "failed", "paused"};

Told told(const std::vector<ViewStatus>& views) {
    Told all = Told::array();
    for (const ViewStatus& view : views) {
        all.push_back(
            {{"name", view.name},
             {"kind", view.is_stream ? "stream" : "table"},
             {"from", view.from},
             {"state", to_text(view.state)},
             {"rows", view.rows},
             {"state_bytes", view.state_bytes},
             {"late_rows", view.late_rows},
             {"parked_rows", view.parked_rows},
             {"lag_seconds", view.lag_seconds},
             {"error", view.message.empty() ? Told{} : Told{{"message", view.message}, {"remedy", view.remedy}}}});
    }
    return all;
}

std::string printed(const Told& value) { return value.dump(-1, ' ', false, Told::error_handler_t::replace); }

void write_views(const std::filesystem::path& file, Told views) {
    common::post_notice(file, printed({{"format", report_format}, {"views", std::move(views)}}));
}

Told read_views(const std::filesystem::path& file) {
    Told all = Told::parse(common::read_notice(file).value_or(""), nullptr, false);
    return all.is_object() && all["format"] == report_format ? std::move(all["views"]) : Told::array();
}

void add_lines(const Dataflow& dataflow, std::size_t index, std::size_t depth, std::vector<OperatorLine>& lines) {
    const Dataflow::Stage& stage = dataflow.stages[index];
    const Operator::Held held = stage.worker->held();
    lines.push_back({std::string(depth * 2, ' ') + stage.kind, stage.detail, held.rows, held.bytes, held.late_rows});
    for (const std::size_t input : stage.inputs) add_lines(dataflow, input, depth + 1, lines);
}

}  // namespace

std::string_view to_text(ViewState state) { return state_names[std::to_underlying(state)]; }

std::vector<OperatorLine> explain(const Compiled& view) {
    std::vector<std::string> columns;
    columns.reserve(view.columns.size());
    for (const Column& column : view.columns) columns.push_back(column.name + " " + column.source_type);
    std::vector<OperatorLine> lines{{view.is_stream ? "stream" : "table",
                                     join(columns) + (view.has_key ? "; key " + join(view.key()) : "; no key")}};
    add_lines(*view.dataflow, view.dataflow->stages.size() - 1, 1, lines);
    return lines;
}

std::string to_json(const std::vector<ViewStatus>& views) { return printed(told(views)); }

void write_status(const std::filesystem::path& folder, const std::vector<ViewStatus>& views) {
    write_views(folder / status_file, told(views));
}

std::vector<ViewStatus> read_status(const std::filesystem::path& folder) {
    std::vector<ViewStatus> views;
    try {
        for (const Told& view : read_views(folder / status_file)) {
            const auto* state = std::ranges::find(state_names, view.at("state").get<std::string>());
            const Told error = view.at("error").is_object() ? view.at("error") : Told::object();
            views.push_back({view.at("name"),
                             static_cast<ViewState>(state != state_names.end() ? state - state_names.begin() : 0),
                             view.at("kind") == "stream", view.at("from"), view.at("rows"), view.at("state_bytes"),
                             view.at("late_rows"), view.at("parked_rows"), view.at("lag_seconds"),
                             error.value("message", ""), error.value("remedy", "")});
        }
    } catch (const Told::exception&) {
        views.clear();
    }
    return views;
}

void write_details(const std::filesystem::path& folder, const std::vector<ViewDetails>& views) {
    Told all = Told::array();
    for (const ViewDetails& view : views) {
        Told operators = Told::array();
        for (const OperatorLine& line : view.operators)
            operators.push_back(Told::array({line.kind, line.detail, line.rows, line.bytes, line.late_rows}));
        all.push_back({{"name", view.name}, {"operators", std::move(operators)}, {"faults", view.faults}});
    }
    write_views(folder / details_file, std::move(all));
}

std::optional<ViewDetails> read_details(const std::filesystem::path& folder, const std::string& view) {
    try {
        for (const Told& each : read_views(folder / details_file)) {
            if (each.at("name") != view) continue;
            ViewDetails details{.name = view};
            each.at("faults").get_to(details.faults);
            for (const Told& line : each.at("operators"))
                details.operators.push_back({line.at(0), line.at(1), line.at(2), line.at(3), line.at(4)});
            return details;
        }
    } catch (const Told::exception&) {
        // It is written anew within moments.
    }
    return std::nullopt;
}

}  // namespace tailrace::views
