#include "control/drop.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"

namespace tailrace::cli {
namespace {

bool user_agrees() {
    if (isatty(STDIN_FILENO) != 1)
        throw Error{ErrorKind::usage, "nothing was dropped", "To go ahead, run it again with --yes."};
    report::info("Go ahead? [y/N]");
    std::array<char, 16> answer{};
    if (std::fgets(answer.data(), answer.size(), stdin) == nullptr) return false;
    const std::string word = lower_case(answer.data());
    return word == "y\n" || word == "yes\n";
}

}  // namespace

Exit drop_command(const Arguments& arguments) {
    const std::string name = arguments.name.value_or("");
    const bool dropped =
        drop(DataDirectory{arguments.data}, name, &resolve_address, [&](const std::vector<std::string>& losses) {
            report::info("Dropping " + name + " removes:\n  " + join(losses, "\n  "));
            return arguments.yes || user_agrees();
        });
    report::info(dropped ? "Dropped " + name + "." : "Nothing was dropped.");
    return dropped ? Exit::done : Exit::failed;
}

}  // namespace tailrace::cli
