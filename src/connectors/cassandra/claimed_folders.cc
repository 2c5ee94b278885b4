#include "connectors/cassandra/claimed_folders.h"

#include <fmt/format.h>

#include <ranges>

#include "base/error.h"
#include "base/file.h"

namespace tailrace::cassandra {
namespace {

// Each path follows, and ends with a zero byte.
constexpr std::string_view folders_heading = "tailrace claimed folders 1\n";

std::filesystem::path folders_file(const SourceOptions& options) { return options.folder / "claimed-folders"; }

}  // namespace

Claim claim_on(const std::filesystem::path& folder, const SourceOptions& options) {
    return {folder, options.name,
            std::filesystem::weakly_canonical(std::filesystem::absolute(options.folder)).string()};
}

Folders claimed_folders(const SourceOptions& options) {
    const std::string text = read_whole_file(folders_file(options)).value_or(std::string{folders_heading});
    if (!text.starts_with(folders_heading)) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("{} is damaged, or of a newer tailrace", folders_file(options).string()),
                    "Upgrade this tailrace, or delete the file."};
    }
    Folders folders;
    for (const auto part : std::views::split(std::string_view{text}.substr(folders_heading.size()), '\0')) {
        if (!part.empty()) folders.emplace(std::string_view{part});
    }
    return folders;
}

void save_claimed_folders(const SourceOptions& options, const Folders& folders) {
    if (folders == claimed_folders(options)) return;
    std::string text{folders_heading};
    for (const std::filesystem::path& folder : folders) text += folder.string() + '\0';
    replace_file_durably(folders_file(options), text);
}

}  // namespace tailrace::cassandra
