#include "cli/completion.h"

#include <algorithm>
#include <array>

#include "base/report.h"

namespace tailrace::cli {
namespace {

// Each falls back on the names of files when the program offers nothing.
constexpr std::string_view bash_script = R"sh(_tailrace() {
    mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" __complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
    COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
}
complete -o bashdefault -o default -F _tailrace tailrace
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef tailrace
_tailrace() {
    local -a offers
    offers=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
    offers=(${offers/$'\t'/:})
    if (( $#offers )); then _describe tailrace offers; else _files; fi
}
if [[ $funcstack[1] == _tailrace ]]; then _tailrace "$@"; else compdef _tailrace tailrace; fi
)sh";

constexpr std::string_view fish_script = R"sh(function __tailrace_ask
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -g __tailrace_offers ($program __complete $words[2..] "$last" 2>/dev/null)
    set -q __tailrace_offers[1]
end
complete -c tailrace -f -n __tailrace_ask -a '$__tailrace_offers'
)sh";

struct Shell {
    std::string_view name;
    std::string_view script;
};

constexpr auto shells = std::to_array<Shell>({{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}});

}  // namespace

Exit complete(const Syntax& program, std::span<char* const> words) {
    if (words.empty()) return Exit::usage;
    const Syntax* command = &program;
    bool awaits_value = false;
    for (const std::string_view word : words.first(words.size() - 1)) {
        if (awaits_value) {
            awaits_value = word == "=";  // bash makes three words of --data=DIR.
        } else if (const auto flag = std::ranges::find(command->flags, word, &Syntax::Flag::name);
                   flag != command->flags.end()) {
            awaits_value = flag->takes_value;
        } else if (const auto inner = std::ranges::find(command->commands, word, &Syntax::name);
                   inner != command->commands.end()) {
            command = &*inner;
        }
    }
    if (awaits_value) return Exit::done;

    const std::string_view begun = words.back();
    std::string offers;
    const auto offer = [&](std::string_view name, std::string_view summary) {
        if (name.starts_with(begun)) offers.append(name).append("\t").append(summary).append("\n");
    };
    if (begun.starts_with('-')) {
        for (const Syntax::Flag& flag : command->flags) offer(flag.name, flag.summary);
    } else if (command->name == "completion") {
        for (const Shell& shell : shells) offer(shell.name, "");
    } else {
        for (const Syntax& inner : command->commands) offer(inner.name, inner.summary);
    }
    report::output(offers);
    return Exit::done;
}

Exit completion_command(std::string_view shell) {
    const auto* const found = std::ranges::find(shells, shell, &Shell::name);
    if (found == shells.end())
        throw Error{ErrorKind::usage, "there is no completion for that shell", "Name bash, zsh or fish."};
    report::output(found->script);
    return Exit::done;
}

}  // namespace tailrace::cli
