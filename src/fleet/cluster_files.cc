#include "fleet/cluster_files.h"

#include "control/cluster_encoding.h"
#include "log/common_files.h"

namespace tailrace::fleet {

std::filesystem::path files_path(const DataDirectory& directory) { return directory.root() / "files"; }

void store_files(const DataDirectory& directory, const std::vector<ConnectorConfig>& configs) {
    common::write(files_path(directory), wire::message([&](Encoder& out) {
                      out.number(configs.size());
                      for (const ConnectorConfig& config : configs) {
                          out.string(config.name);
                          wire::put(out, config.keys);
                          out.string(std::filesystem::absolute(config.file).native());
                          out.number(config.lines.size());
                          for (const auto& [key, line] : config.lines) {
                              out.string(key);
                              out.number(line);
                          }
                      }
                  }));
}

std::vector<ConnectorConfig> stored_files(const DataDirectory& directory) {
    std::vector<ConnectorConfig> configs;
    const common::Contents bytes = common::read(files_path(directory));
    if (!bytes) return configs;
    Decoder in = wire::open(*bytes);
    for (auto left = in.count(); left > 0; --left) {
        ConnectorConfig config{in.string(), wire::take_settings(in), in.string()};
        for (auto lines = in.count(); lines > 0; --lines) {
            const std::string key = in.string();
            config.lines[key] = in.number<int>();
        }
        configs.push_back(std::move(config));
    }
    return configs;
}

}  // namespace tailrace::fleet
