#include "cli/verify.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "cli/sink_at_hand.h"
#include "cli/verdicts.h"
#include "control/place_name.h"

namespace tailrace::cli {
namespace {

void sum_up(const SinkVerdict& verdict, bool repairs) {
    const auto count = [&](TableVerdict::Outcome outcome) {
        return static_cast<std::size_t>(std::ranges::count(verdict.tables, outcome, &TableVerdict::outcome));
    };
    const std::size_t different = count(TableVerdict::Outcome::different);
    if (verdict.is_right()) {
        report::info(fmt::format("{} is {}equal to {} in {}.", verdict.sink,
                                 count(TableVerdict::Outcome::repaired) > 0 ? "now " : "", verdict.source,
                                 counted(verdict.tables.size() - count(TableVerdict::Outcome::skipped), "table")));
    } else if (different > 0) {
        report::info(
            fmt::format("{} differs from {} in {}.{}", verdict.sink, verdict.source, counted(different, "table"),
                        repairs ? "" : fmt::format(" To mend it, run `tailrace verify {} --repair`.", verdict.sink)));
    } else {
        report::info(fmt::format("{} could not be compared in full with {}.", verdict.sink, verdict.source));
    }
}

// One that was asked for by name fails instead.
bool is_passed_over(const SavedSink& sink, const std::string& name) {
    return name.empty() && !sink.endpoint.make_verify_target;
}

std::vector<SavedSink> comparable_sinks(const Operator& control, const DataDirectory& directory,
                                        const std::string& name) {
    std::vector<SavedSink> sinks = control.sinks(name);
    const auto is_changelog = [](const SavedSink& sink) { return sink.endpoint.is_changelog; };
    if (!std::ranges::all_of(sinks,
                             [&](const SavedSink& sink) { return is_changelog(sink) || is_passed_over(sink, name); }))
        return sinks;
    const char* why = std::ranges::all_of(sinks, is_changelog) ? ": a changelog has nothing to compare"
                                                               : ": each is of a kind that cannot be compared";
    if (!name.empty() && !sinks.empty())
        throw Error{ErrorKind::usage, fmt::format("{} cannot be verified{}", name, why), "Name another sink, or none."};
    throw Error{ErrorKind::usage,
                fmt::format("{} has no sink to verify{}", place_name(directory), sinks.empty() ? "" : why),
                "Check --data, or give `tailrace sync` a target."};
}

SinkVerdict compare(Operator& control, const DataDirectory& directory, const SavedSink& sink, bool repairs,
                    const std::stop_token& stop) {
    SinkVerdict verdict{sink.name, sink.source.name};
    try {
        const SinkAtHand opened{control, directory, sink, stop};
        verdict.tables = verify(opened.verified(), repairs ? Repair::yes : Repair::no);
    } catch (const Error& error) {
        verdict.failure = error;
        report::error(error.message().starts_with(sink.name + ": ") ? error : error.within(sink.name));
    }
    return verdict;
}

}  // namespace

std::string verify_as_json(const DataDirectory& directory, const std::string& sink, bool repairs,
                           const std::stop_token& stop) {
    Operator control{directory, &resolve_address, stop};
    std::vector<SinkVerdict> verdicts;
    for (const SavedSink& each : comparable_sinks(control, directory, sink)) {
        if (!is_passed_over(each, sink)) verdicts.push_back(compare(control, directory, each, repairs, stop));
    }
    return to_json(verdicts);
}

Exit verify_command(const Arguments& arguments) {
    const DataDirectory directory{arguments.data};
    const std::stop_token stop = stop_on_signal(Exit::failed);
    Operator control{directory, &resolve_address, stop};
    const std::vector<SavedSink> sinks = comparable_sinks(control, directory, arguments.sink);
    std::vector<SinkVerdict> verdicts;
    for (const SavedSink& sink : sinks) {
        if (sink.endpoint.is_changelog) {
            report::info(sink.name + " is a changelog, and is not compared.");
            continue;
        }
        if (is_passed_over(sink, arguments.sink)) {
            report::info(sink.name + " has no tables to read, and is not compared.");
            continue;
        }
        const SinkVerdict& verdict = verdicts.emplace_back(compare(control, directory, sink, arguments.repair, stop));
        if (verdict.failure) continue;
        if (!arguments.json) {
            const std::string heading = fmt::format("sink {}, from {}\n", sink.name, sink.source.name);
            report::output((sinks.size() > 1 ? heading : "") + to_text(verdict.tables));
        }
        sum_up(verdict, arguments.repair);
    }
    if (arguments.json) report::output(to_json(verdicts));
    return std::ranges::all_of(verdicts, &SinkVerdict::is_right) ? Exit::done : Exit::failed;
}

}  // namespace tailrace::cli
