#include "control/source_log.h"

#include <fmt/format.h>

#include "archive/link.h"
#include "archive/linked_archive.h"
#include "log/common_files.h"
#include "log/commons.h"

namespace tailrace {

std::unique_ptr<Log> find_source_log(const DataDirectory& directory, const std::string& source,
                                     const std::stop_token& stop, LocalLogOptions options) {
    if (common_place(directory.root())) return common::find_log(directory.log(source), options, stop);
    options.archive = archive::open_linked(directory.log(source), stop);
    return find_local_log(directory.log(source), options);
}

std::unique_ptr<Log> open_source_log(const DataDirectory& directory, const std::string& source,
                                     const SourceSettings& settings, const std::stop_token& stop) {
    const std::filesystem::path folder = directory.log(source);
    if (common_place(folder)) {
        make_private_directories(directory.source(source));
        return common::open_log(folder, settings.log, stop);
    }
    const LogId id = open_local_log(folder)->id();
    const std::optional<archive::Link> link = archive::read_link(folder);
    if (link && settings.leaves_archive) archive::remove_link(folder);
    if (!settings.archive.empty() && (!link || link->address != settings.archive))
        archive::write_link(folder, {settings.archive, link ? link->head : archive::Head{id, source}});
    return find_source_log(directory, source, stop, settings.log);
}

Problems check_archive(const DataDirectory& directory, const std::string& source, const SourceSettings& settings,
                       const LogId& log, bool thorough, const std::stop_token& stop) {
    std::optional<archive::Link> link;
    try {
        link = archive::read_link(directory.log(source));
        if (link && settings.archive.empty() && !settings.leaves_archive) {
            return {{fmt::format("the log of {} has an archive, at {}, and none is given", source, link->address),
                     "Give --archive again. To go on without it, and without the changes that only it has, give "
                     "`--archive none` once."}};
        }
        if (settings.archive.empty() || (!thorough && link && link->address == settings.archive)) return {};
        const std::optional<archive::Head> head = archive::fetch_head(settings.archive, stop);
        if (head && head->log != log) {
            return {{fmt::format("the archive at {} is of another log, of source {}", settings.archive, head->source),
                     "Give each log a prefix of its own. If that log's data directory is lost, run `tailrace restore` "
                     "with this address first."}};
        }
        if (link && link->head.commits > (head ? head->commits : 0)) {
            return {{fmt::format("{} lacks what was archived to {}", settings.archive, link->address),
                     "Check the address. To move an archive, copy its objects while the source is stopped."}};
        }
        return {};
    } catch (const Error& error) {
        return {Problem::from(error)};
    }
}

void seal(Log& log) {
    const std::unique_ptr<LogWriter> writer = log.open_writer();
    if (log.last_restart_point().offset < log.end()) writer->add_restart_point(CaptureState::read(log).encode());
}

}  // namespace tailrace
