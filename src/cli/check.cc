#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/request.h"

namespace tailrace::cli {
namespace {

// Every line, since a table's name may hold a line break.
std::string as_comment(std::string_view text) {
    std::string comment = "-- ";
    for (const char letter : printable(text)) comment += letter == '\n' ? "\n-- " : std::string(1, letter);
    return comment + "\n";
}

// The script is run on one database: the source. A target's fixes are there to be read.
std::string as_script(const std::vector<Finding>& findings) {
    std::string script;
    for (const auto& [place, label, problem, can_wait] : findings) {
        script += as_comment(problem.message);
        if (problem.sql.empty() || place == Finding::Place::target) {
            script += as_comment(problem.fix());
        } else {
            script += as_comment(problem.remedy) + problem.sql + "\n";
        }
        script += "\n";
    }
    return script;
}

std::string as_list(const std::vector<Finding>& findings) {
    std::string list;
    for (const Finding& finding : findings) {
        list += with_remedy(finding.problem.is_warning() ? "warning" : "problem", finding.problem.message,
                            finding.problem.fix());
    }
    return list;
}

}  // namespace

Exit check_command(const Arguments& arguments) {
    const std::vector<Finding> findings = run_preflight(to_request(arguments), Depth::thorough, {}).findings;
    report::output(arguments.sql ? as_script(findings) : as_list(findings));
    const auto problems =
        std::ranges::count_if(findings, [](const Finding& finding) { return !finding.problem.is_warning(); });
    report::info(problems == 0 ? "Ready to sync."
                               : fmt::format("Found {}.", counted(static_cast<std::uint64_t>(problems), "problem")));
    return problems == 0 ? Exit::done : Exit::failed;
}

}  // namespace tailrace::cli
