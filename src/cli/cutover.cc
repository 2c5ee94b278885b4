#include "pipeline/cutover.h"

#include <fmt/format.h>

#include <map>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "cli/sink_at_hand.h"
#include "cli/verdicts.h"

namespace tailrace::cli {
namespace {

std::string section(std::string_view heading, std::span<const std::string> lines) {
    return lines.empty() ? "" : printable(fmt::format("\n{}:\n  {}\n", heading, join(lines, "\n  ")));
}

std::vector<std::string> by_kind(const std::vector<DatabaseObject>& objects) {
    std::map<std::string, std::vector<std::string>> names;
    for (const DatabaseObject& object : objects) names[object.kind].push_back(object.name);
    std::vector<std::string> lines;
    lines.reserve(names.size());
    for (const auto& [kind, its] : names) lines.push_back(fmt::format("{}: {}", kind, join(its)));
    return lines;
}

bool move_to(Operator& control, const DataDirectory& directory, const SavedSink& sink, const std::stop_token& stop) {
    if (!sink.source.endpoint.make_cutover_source && sink.endpoint.make_cutover_target) {
        throw Error{ErrorKind::usage,
                    fmt::format("the source of sink {} is of a kind that no application can move from", sink.name),
                    "Use `tailrace verify` instead."};
    }
    if (!sink.endpoint.make_cutover_target) {
        throw Error{ErrorKind::usage, fmt::format("sink {} is of a kind that no application can move to", sink.name),
                    "Use `tailrace verify` instead."};
    }
    if (sink.options.share.part > 0) {
        throw Error{ErrorKind::usage, "cutover is not for a split sink",
                    "Stop the writers, run `tailrace verify`, and set the sequences yourself."};
    }
    if (!sink.options.shapes.empty()) {
        throw Error{
            ErrorKind::usage,
            fmt::format(
                "sink {} has `tables` or `dedupe`, so its target is not a copy that the application could move to",
                sink.name),
            "Use `tailrace verify` instead."};
    }
    const SinkAtHand opened{control, directory, sink, stop};
    const std::unique_ptr<CutoverSource> source = sink.source.endpoint.make_cutover_source(stop);
    const std::unique_ptr<CutoverTarget> target =
        sink.endpoint.make_cutover_target(sink.options, sink.source.feed, stop);
    const CutoverReport found = cut_over({opened.verified(), source.get(), target.get(), sink.options.schema}, stop);

    report::output(to_text(found.verdicts) + section("Sequences set", found.sequences) +
                   section(sink.options.schema == SchemaPolicy::full ? "Not at the target, and for you to make"
                                                                     : "Not at the target (--schema full makes these)",
                           found.missing_details) +
                   section("Not copied", by_kind(found.not_copied)));
    for (const Problem& problem : found.problems) {
        if (problem.is_warning()) {
            report::warning(problem.message, problem.fix());
        } else {
            report::error(problem.error());
        }
    }
    return found.is_ready();
}

}  // namespace

Exit cutover_command(const Arguments& arguments) {
    const DataDirectory directory{arguments.data};
    const std::stop_token stop = stop_on_signal(Exit::failed);
    Operator control{directory, &resolve_address, stop};
    bool ready = true;
    for (const SavedSink& sink : control.sinks(arguments.sink)) ready &= move_to(control, directory, sink, stop);
    if (!ready) {
        report::info(
            fmt::format("{0} is not ready. Mend what is named above (rows with `tailrace verify {0} --repair`), and "
                        "run this again.",
                        arguments.sink));
        return Exit::failed;
    }
    report::info(fmt::format("{0} is ready for the application. Before it writes there, run `tailrace drop {0}`.",
                             arguments.sink));
    return Exit::done;
}

}  // namespace tailrace::cli
