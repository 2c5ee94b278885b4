#include "log/commons.h"

#include <atomic>

#include "base/guarded.h"

namespace tailrace {
namespace {

struct Mount {
    std::filesystem::path root;
    std::shared_ptr<Commons> commons;
};

// Never destroyed: threads may still be using it as the process ends.
Guarded<std::vector<Mount>>& mounts() {
    static auto* const all = new Guarded<std::vector<Mount>>;
    return *all;
}

std::atomic<bool> is_any_mounted = false;

}  // namespace

void mount_commons(const std::filesystem::path& root, std::shared_ptr<Commons> commons) {
    mounts().with([&](std::vector<Mount>& all) {
        all.push_back({std::filesystem::absolute(root / "").lexically_normal(), std::move(commons)});
    });
    is_any_mounted = true;
}

std::filesystem::path cluster_link(const std::filesystem::path& root) { return root / "cluster"; }

CommonPlace common_place(const std::filesystem::path& path) {
    if (!is_any_mounted) return {};
    const std::string whole = std::filesystem::absolute(path / "").lexically_normal();
    return mounts().with([&](const std::vector<Mount>& all) -> CommonPlace {
        for (const auto& [root, commons] : all) {
            if (!whole.starts_with(root.native())) continue;
            std::string key = whole.substr(root.native().size());
            if (!key.empty()) key.pop_back();
            return {commons.get(), std::move(key)};
        }
        return {};
    });
}

}  // namespace tailrace
