#include "cluster/belongings.h"

#include <algorithm>
#include <ranges>

#include "log/local_log.h"
#include "topics/definition.h"
#include "topics/group.h"
#include "topics/names.h"

namespace tailrace::cluster {
namespace {

using Path = std::filesystem::path;

class Inventory {
public:
    explicit Inventory(const DataDirectory& directory) : directory_(directory) {}

    Belongings take() {
        for (const std::string& source : names_in(directory_.sources())) add_source(source);
        for (const std::string& topic : names_in(directory_.topics())) add_topic(topic);
        for (const std::string& folder : names_in(directory_.groups())) add_groups(directory_.groups() / folder);
        for (const char* file : {"views.json", "connectors.json"}) add_file(directory_.root() / file, all_.definitions);
        return std::move(all_);
    }

private:
    static std::vector<std::string> names_in(const Path& folder) {
        std::vector<std::string> names = real_file_system().list(folder);
        std::erase_if(names, [](const std::string& name) { return !is_plain_name(name); });
        std::ranges::sort(names);
        return names;
    }

    [[nodiscard]] Path within(const Path& path) const { return path.lexically_relative(directory_.root()); }

    void add_file(const Path& path, Belongings::Files& files) const {
        if (std::optional<std::string> contents = read_whole_file(path)) files[within(path)] = *std::move(contents);
    }

    void add_source(const std::string& name) {
        if (!is_valid_name(name) || !local_log_exists(directory_.log(name))) return;
        all_.sources.push_back(name);
        for (const std::string& file : real_file_system().list(directory_.source(name))) {
            if (file == "needed-by-views" || file == "state-outline" ||
                (file.starts_with("sink-") && !file.contains('.')))
                add_file(directory_.source(name) / file, all_.places);
        }
    }

    void add_topic(const std::string& name) {
        const Path file = directory_.topics() / name / "definition";
        const std::optional<std::string> definition = read_whole_file(file);
        if (!definition) return;
        const Path folder = file.parent_path() / decode_definition(*definition, file).id;
        const std::unique_ptr<SharedLog> log = find_local_log(folder);
        if (!log) {
            throw Error{ErrorKind::needs_person, "the log of '" + name + "' is gone from " + folder.string(),
                        "Restore it from a backup, or delete " + file.parent_path().string() + "."};
        }
        log->recover_if_idle();
        all_.topic_logs[within(folder)] = log->end();
        all_.definitions[within(file)] = *definition;
        add_groups(folder / "groups");
    }

    void add_groups(const Path& folder) {
        for (const std::string& group : names_in(folder)) {
            add_file(folder / group, all_.places);
            if (real_file_system().size_of(keys_of_group(folder, group)))
                all_.group_keys.push_back(within(folder / group));
        }
    }

    const DataDirectory& directory_;
    Belongings all_;
};

}  // namespace

Belongings Belongings::of(const DataDirectory& directory) { return Inventory{directory}.take(); }

std::vector<Path> Belongings::logs() const {
    std::vector<Path> folders{std::from_range, std::views::keys(topic_logs)};
    for (const std::string& source : sources) folders.push_back(DataDirectory{{}}.log(source));
    return folders;
}

}  // namespace tailrace::cluster
