#include "control/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "formats/input_file.h"

namespace tailrace {
namespace {

constexpr std::size_t largest_file = std::size_t{1} << 20U;
constexpr std::size_t deepest = 16;
constexpr std::size_t most_values = 200'000;

[[noreturn]] void refuse_line(const std::string& file, int line, std::string_view problem, std::string remedy) {
    throw Error{ErrorKind::usage, fmt::format("{}:{}: {}", file, line, problem), std::move(remedy)};
}

class TreeBuilder final : public YAML::EventHandler {
public:
    explicit TreeBuilder(std::string file) : file_(std::move(file)) {}

    std::vector<YamlNode::Ptr> take_documents() { return std::move(documents_); }

    void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        open(YamlNode::Kind::null, mark, {}, anchor);
        close();
    }
    void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  const std::string& text) override {
        if (text.contains('\0')) refuse_line(file_, mark.line + 1, "a value holds a NUL character", "Remove it.");
        open(YamlNode::Kind::scalar, mark, tag, anchor).text = text;
        count(mark, text.size() / bytes_per_value);
        close();
    }
    void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        const auto found = anchors_.find(anchor);
        if (found == anchors_.end())
            refuse_line(file_, mark.line + 1, "an alias stands inside its own anchor", "Remove it.");
        count(mark, found->second->expanded);
        add(found->second);
    }
    void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override {
        open(YamlNode::Kind::list, mark, tag, anchor);
    }
    void OnSequenceEnd() override { close(); }
    void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override {
        open(YamlNode::Kind::mapping, mark, tag, anchor);
    }
    void OnMapEnd() override { close(); }

private:
    static constexpr std::size_t bytes_per_value = 64;  // A long text counts as several values.

    struct Open {
        YamlNode node;
        YAML::anchor_t anchor;
        std::size_t values_before;
    };

    void count(const YAML::Mark& mark, std::size_t values) {
        values_ += values;
        if (values_ <= most_values) return;
        refuse_line(
            file_, mark.line + 1,
            fmt::format("the file holds more than {} values, with its aliases spelt out", human_count(most_values)),
            "Look for a stray comma here, or for aliases of aliases.");
    }

    YamlNode& open(YamlNode::Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
        if (open_.size() >= deepest) {
            refuse_line(file_, mark.line + 1, fmt::format("values are nested more than {} deep", deepest),
                        "Check the brackets and the indentation.");
        }
        if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
            refuse_line(file_, mark.line + 1, "a value has a !tag",
                        "For a secret, write ${env:NAME} or ${file:PATH}. Quote a value that starts with !.");
        }
        open_.push_back({{kind, mark.line + 1}, anchor, values_});
        count(mark, 1);
        return open_.back().node;
    }

    void close() {
        Open last = std::move(open_.back());
        open_.pop_back();
        last.node.expanded = values_ - last.values_before;
        const YamlNode::Ptr node = std::make_shared<YamlNode>(std::move(last.node));
        if (last.anchor != YAML::NullAnchor) anchors_[last.anchor] = node;
        add(node);
    }

    void add(const YamlNode::Ptr& node) { (open_.empty() ? documents_ : open_.back().node.items).push_back(node); }

    const std::string file_;
    std::vector<Open> open_;
    std::map<YAML::anchor_t, YamlNode::Ptr> anchors_;
    std::vector<YamlNode::Ptr> documents_;
    std::size_t values_ = 0;
};

// The parser would take these for part of a key, or blame another line.
void check_characters(const std::string& file, std::string_view text) {
    int number = 0;
    for (const auto each : std::views::split(text, '\n')) {
        ++number;
        const std::string_view line{each};
        const std::size_t start = line.find_first_not_of(" \t\r");
        if (start == std::string_view::npos || line[start] == '#') continue;
        if (line.substr(0, start).contains('\t'))
            refuse_line(file, number, "the line is indented with a tab", "YAML indents with spaces.");
        if (line.substr(start).starts_with("\u00A0") || line.contains(":\u00A0")) {
            refuse_line(file, number, "the line has a no-break space", "Replace it with a plain space.");
        }
        if (std::ranges::any_of(
                line, [](unsigned char letter) { return letter < ' ' && letter != '\t' && letter != '\r'; })) {
            refuse_line(file, number, "the line has a control character", "Remove it.");
        }
    }
}

std::shared_ptr<formats::InputFile> open_settings_file(const std::string& path) {
    try {
        return formats::InputFile::open(path);
    } catch (const Error& error) {
        throw Error{error.kind(), error.message(), "Check the path, and that you may read the file."};
    }
}

}  // namespace

std::string read_settings_file(const std::string& path) {
    std::shared_ptr<formats::InputFile> file = open_settings_file(path);
    if (file->size() > largest_file) {
        throw Error{ErrorKind::usage, fmt::format("{} is larger than {}", path, human_size(largest_file)),
                    "If it is the right file, split it into several, and give their folder."};
    }
    std::string text;
    try {
        file = formats::InputFile::as_utf8(file, {});
        text = file->head(file->size());
        file->require_utf8(1, text);
    } catch (const Error&) {
        // That message quotes the text.
        throw Error{ErrorKind::usage, fmt::format("{} is neither UTF-8 nor UTF-16", path), "Save it as UTF-8."};
    }
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '\r' && !text.substr(i, 2).ends_with('\n')) text[i] = '\n';
    }
    return text;
}

std::vector<YamlNode::Ptr> read_yaml(const std::filesystem::path& path) {
    const std::string file = path.string();
    std::istringstream text{read_settings_file(file)};
    check_characters(file, text.view());
    TreeBuilder builder{file};
    try {
        YAML::Parser parser{text};
        while (parser.HandleNextDocument(builder)) {
        }
    } catch (const YAML::Exception& error) {
        // What follows a colon in the library's message is from the file.
        refuse_line(
            file, std::max(error.mark.line + 1, 1), "this is not YAML: " + error.msg.substr(0, error.msg.find(':')),
            "Check the indentation. Put in single quotes a value that starts with *, &, ! or a quote, one that holds "
            "\": \", and a ${...} inside [ ] or { }.");
    }
    return builder.take_documents();
}

}  // namespace tailrace
