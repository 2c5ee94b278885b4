#include "views/site.h"

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "log/common_files.h"
#include "log/commons.h"
#include "topics/registry.h"
#include "views/topic_input.h"

namespace tailrace::views {
namespace {

constexpr const char* need_file = "needed-by-views";

// The format's version, then the log.
std::string head_of_need(const LogId& log) { return fmt::format("1 {} ", log.hex); }

}  // namespace

World read_world(const Site& site, const std::function<const CaptureState*(const std::string& source)>& state_of) {
    const auto registry = std::make_shared<TopicRegistry>(site.topics);
    World world{.topics = registry->names(), .columns_of = [registry](const std::string& name) {
                    const std::shared_ptr<RegisteredTopic> topic = registry->find(name);
                    if (!topic) throw topic_was_dropped(name);
                    return columns_of_topic(*topic);
                }};
    for (const std::string& source : site.sources()) {
        const CaptureState* given = state_of ? state_of(source) : nullptr;
        CaptureState logged;
        try {
            const std::unique_ptr<Log> log = given == nullptr ? site.open_log(source) : nullptr;
            if (log) logged = CaptureState::read(*log);
        } catch (const Error&) {
            // That source says what is wrong with its log, and the views of others go on.
        }
        const CaptureState& state = given != nullptr ? *given : logged;
        world.is_complete &= state.first_copy_done;
        for (const auto& [id, table] : state.tables) world.tables.push_back({source, table.schema});
    }
    return world;
}

std::optional<Offset> needed_by_views(const std::filesystem::path& folder, const LogId& log) {
    const std::string text = common::read(folder / need_file).value_or("");
    const std::string head = head_of_need(log);
    if (!text.starts_with(head)) return std::nullopt;
    return parse_number<std::uint64_t>(text.substr(head.size())).transform([](std::uint64_t at) { return Offset{at}; });
}

void note_need(const std::filesystem::path& folder, const std::optional<Cursor>& from) {
    const common::Contents text = from.transform(
        [](const Cursor& at) { return head_of_need(at.log) + std::to_string(std::to_underlying(at.offset)); });
    if (common_place(folder)) {
        if (common::log_exists(folder / "log")) common::write(folder / need_file, text);
    } else if (std::error_code ignored; std::filesystem::exists(folder, ignored)) {
        text ? replace_file(folder / need_file, *text) : real_file_system().remove(folder / need_file);
    }
}

}  // namespace tailrace::views
