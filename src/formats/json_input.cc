#include <arrow/type.h>
#include <fmt/format.h>

#include "base/error.h"
#include "formats/column_names.h"
#include "formats/inference.h"
#include "formats/readers.h"
#include "formats/row_builder.h"

namespace tailrace::formats {
namespace {

// The objects of a file, whether they stand one to a line, spread over many, or in an array.
class JsonObjects {
public:
    explicit JsonObjects(std::shared_ptr<const InputFile> file) : window_(std::move(file)) {}

    // Gives the next object to `use`. False at the end.
    template <typename Use>
    bool next(const Use& use) {
        if (!reach_an_object()) return false;
        try {
            const std::size_t length = measure_object();
            const std::string_view text = window_.text().substr(0, length);
            window_.file().require_utf8(window_.line(), text);
            use(parser_.parse(text));
            window_.pass(length);
        } catch (const BadValue& bad) {
            bad.refuse(window_.file(), window_.line());
        }
        return true;
    }

private:
    enum class Place : std::uint8_t { outside, array_start, after_item, after_comma };

    bool reach_an_object() {
        for (;; window_.pass(1)) {
            if (window_.text().empty() && !window_.widen()) {
                if (place_ != Place::outside) refuse("the file ends inside an array", "Check that the file is whole.");
                return false;
            }
            const char letter = window_.text().front();
            if (letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t') continue;
            if (letter == '{' && place_ != Place::after_item) {
                if (place_ != Place::outside) place_ = Place::after_item;
                return true;
            }
            if (letter == '[' && place_ == Place::outside) {
                place_ = Place::array_start;
            } else if (letter == ',' && place_ == Place::after_item) {
                place_ = Place::after_comma;
            } else if (letter == ']' && (place_ == Place::array_start || place_ == Place::after_item)) {
                place_ = Place::outside;
            } else {
                const std::string_view rest = window_.text().substr(0, window_.text().find_first_of("\r\n"));
                refuse(fmt::format("expected {}, not {}", place_ == Place::after_item ? "',' or ']'" : "a JSON object",
                                   excerpt(rest)),
                       "Write one object to a line, as in {\"id\": 1}, with no comments or commas between them.");
            }
        }
    }

    // Only brackets and strings matter here: the parser checks the rest.
    std::size_t measure_object() {
        std::size_t depth = 0;
        bool in_string = false;
        for (std::size_t at = 0;; ++at) {
            while (at >= window_.text().size()) {
                if (!window_.widen())
                    refuse("the object is never closed", "Add the missing } or check that the file is whole.");
            }
            const char letter = window_.text()[at];
            if (letter == '"') {
                in_string = !in_string;
            } else if (in_string) {
                if (letter == '\n')
                    refuse("a string is not closed on its line", "Close it, or write a line break as \\n.");
                at += letter == '\\' ? 1 : 0;
            } else if (letter == '{' || letter == '[') {
                if (++depth > 2 * max_nesting) throw too_deep();
            } else if ((letter == '}' || letter == ']') && --depth == 0) {
                return at + 1;
            }
        }
    }

    [[noreturn]] void refuse(std::string_view problem, std::string remedy) const {
        window_.file().refuse(window_.line(), problem, std::move(remedy));
    }

    TextWindow window_;
    JsonParser parser_;
    Place place_ = Place::outside;
};

RowSchema infer_schema(const std::shared_ptr<const InputFile>& file, const RowSchema& columns) {
    arrow::FieldVector fields = columns ? columns->fields() : arrow::FieldVector{};
    const ColumnNames known{arrow::Schema{fields}.field_names()};
    JsonShape shape{known};
    for (JsonObjects objects{file}; objects.next([&](const Value& object) { shape.observe(object); });) {
    }
    const auto type = shape.type();
    if (type->id() == arrow::Type::STRUCT) fields.insert(fields.end(), type->fields().begin(), type->fields().end());
    if (!fields.empty()) return arrow::schema(fields);
    throw Error{ErrorKind::usage, fmt::format("{} has no keys to make columns from", file->name()),
                "Publish a file with at least one row, or register the topic first."};
}

class JsonRows final : public RowStream {
public:
    JsonRows(std::shared_ptr<const InputFile> file, RowSchema schema)
        : objects_(std::move(file)), builder_(std::move(schema)) {}

    [[nodiscard]] RowSchema schema() const override { return builder_.schema(); }

    Rows next() override {
        while (!builder_.full() && objects_.next([&](const Value& object) { builder_.add_object(object); })) {
        }
        return builder_.take();
    }

private:
    JsonObjects objects_;
    RowBuilder builder_;
};

}  // namespace

std::unique_ptr<RowStream> read_json(std::shared_ptr<const InputFile> file, const InputOptions& options) {
    RowSchema schema = options.columns && !options.add_columns ? options.columns : infer_schema(file, options.columns);
    return std::make_unique<JsonRows>(std::move(file), std::move(schema));
}

}  // namespace tailrace::formats
