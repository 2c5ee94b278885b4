#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"

// A shell's script knows no command. At each Tab it asks the program, so a saved script outlasts an upgrade.
namespace tailrace::cli {

// `tailrace __complete WORD..` prints what the last word could become, each with a tab and its summary.
inline constexpr std::string_view completion_argument = "__complete";

struct Syntax {
    struct Flag {
        std::string name;
        std::string summary;
        bool takes_value = false;
    };

    std::string name;
    std::string summary;
    std::vector<Flag> flags;
    std::vector<Syntax> commands;
};

// A template, so that main.cc alone includes the parser.
template <typename Parser>
Syntax syntax_of(const Parser& parser) {
    Syntax syntax{.name = parser.get_name(), .summary = parser.get_description()};
    for (const auto* option : parser.get_options()) {
        if (option->get_lnames().empty()) continue;
        syntax.flags.push_back(
            {"--" + option->get_lnames().front(), option->get_description(), option->get_items_expected_min() > 0});
    }
    const auto commands = parser.get_subcommands({});
    syntax.commands.reserve(commands.size());
    for (const Parser* command : commands) syntax.commands.push_back(syntax_of(*command));
    return syntax;
}

Exit complete(const Syntax& program, std::span<char* const> words);
Exit completion_command(std::string_view shell);

}  // namespace tailrace::cli
