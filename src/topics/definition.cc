#include "topics/definition.h"

#include <arrow/buffer.h>
#include <arrow/extension_type.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <set>

#include "base/encoding.h"
#include "base/error_code.h"
#include "base/text.h"

namespace tailrace {
namespace {

constexpr std::string_view magic = "TAILRTOP";
constexpr std::uint64_t format_version = 1;
constexpr std::size_t max_schema_bytes = std::size_t{4} << 20U;

Error bad_schema(std::string message, std::string remedy) {
    return {ErrorKind::usage, std::move(message), std::move(remedy)};
}

void check_type(const arrow::DataType& type, const std::string& column, std::size_t depth, std::size_t& fields) {
    if (depth > max_nesting) {
        throw bad_schema(fmt::format("column '{}' is nested more than {} deep", column, max_nesting),
                         "Flatten it, or store it as JSON text.");
    }
    if (type.id() == arrow::Type::EXTENSION) {
        check_type(*static_cast<const arrow::ExtensionType&>(type).storage_type(), column, depth, fields);
    } else if (type.id() == arrow::Type::DICTIONARY) {
        check_type(*static_cast<const arrow::DictionaryType&>(type).value_type(), column, depth + 1, fields);
    } else if (++fields > max_columns) {
        throw bad_schema(fmt::format("there are more than {} columns, counting nested fields", max_columns),
                         "Use a map or a list for the many, or several topics.");
    }
    for (const auto& field : type.fields()) check_type(*field->type(), column, depth + 1, fields);
}

Error other_schema(std::string_view difference) {
    return {ErrorKind::usage, fmt::format("it exists with another schema: {}", difference),
            "Only nullable columns can be added. Use another name, or drop the topic first.",
            error_code::already_exists};
}

std::string describe(const arrow::Field& field) {
    return field.type()->ToString() + (field.nullable() ? "" : " not null");
}

}  // namespace

std::string encode_definition(const TopicDefinition& definition) {
    Buffer bytes;
    bytes.append(magic);
    Encoder encoder{bytes};
    encoder.number(format_version);
    encoder.string(definition.id);
    encoder.number(definition.first_columns);
    encoder.number(definition.retention.age ? definition.retention.age->count() + 1 : 0);
    encoder.number(definition.retention.bytes ? *definition.retention.bytes + 1 : 0);
    encoder.string(encode_row_schema(*definition.schema));
    bytes.put(XXH3_64bits(bytes.data(), bytes.size()));
    return std::string(bytes.view());
}

TopicDefinition decode_definition(std::string_view bytes, const std::filesystem::path& file) {
    const auto damaged = [&] {
        return Error{ErrorKind::needs_person, fmt::format("{} is damaged", file.string()),
                     "Restore it from a backup, or drop the topic."};
    };
    if (!bytes.starts_with(magic) || bytes.size() <= magic.size() + sizeof(XXH64_hash_t)) throw damaged();
    const std::string_view covered = bytes.substr(0, bytes.size() - sizeof(XXH64_hash_t));
    Decoder decoder{covered.substr(magic.size())};
    decoder.expect_version(format_version, file.string());
    if (load<XXH64_hash_t>(covered.end()) != XXH3_64bits(covered.data(), covered.size())) throw damaged();
    TopicDefinition definition{.id = decoder.string(), .first_columns = decoder.number<int>()};
    if (const auto age = decoder.number<std::int64_t>()) definition.retention.age = std::chrono::seconds{age - 1};
    if (const auto size = decoder.number()) definition.retention.bytes = size - 1;
    definition.schema = decode_row_schema(decoder.view());
    if (!definition.schema) throw damaged();
    return definition;
}

void check_schema(const arrow::Schema& schema) {
    if (schema.num_fields() == 0) throw bad_schema("there are no columns", "Give at least one.");
    std::size_t fields = 0;
    std::set<std::string_view> names;
    for (const auto& field : schema.fields()) {
        check_type(*field->type(), field->name(), 1, fields);
        if (field->name().empty() || field->name().contains('\0')) {
            throw bad_schema(fmt::format("column {} has no name, or a NUL in it", names.size() + 1), "Name it.");
        }
        if (!names.insert(field->name()).second) {
            throw bad_schema(fmt::format("two columns are named '{}'", field->name()), "Rename one.");
        }
    }
}

RowSchema widened_schema(const TopicDefinition& definition, const arrow::Schema& wanted) {
    arrow::FieldVector fields = definition.schema->fields();
    for (int i = 0; i < definition.first_columns; ++i) {
        const std::string& name = definition.schema->field(i)->name();
        if (!wanted.GetFieldByName(name)) throw other_schema(fmt::format("it has a column '{}'", name));
    }
    for (const auto& field : wanted.fields()) {
        const auto present = definition.schema->GetFieldByName(field->name());
        if (present && !present->Equals(field)) {
            throw other_schema(
                fmt::format("column '{}' is {}, not {}", field->name(), describe(*present), describe(*field)));
        }
        if (present) continue;
        if (!field->nullable()) throw other_schema(fmt::format("new column '{}' is not nullable", field->name()));
        fields.push_back(field);
    }
    return arrow::schema(std::move(fields), definition.schema->metadata());
}

std::string encode_row_schema(const arrow::Schema& schema) {
    const auto bytes = arrow::ipc::SerializeSchema(schema);
    if (!bytes.ok()) throw bad_schema("the schema cannot be stored: " + bytes.status().message(), "Use other types.");
    if (std::cmp_greater((*bytes)->size(), max_schema_bytes)) {
        throw bad_schema(fmt::format("the schema takes more than {}", human_size(max_schema_bytes)),
                         "Shorten its names and metadata.");
    }
    return (*bytes)->ToString();
}

RowSchema decode_row_schema(std::string_view bytes) {
    arrow::io::BufferReader input{arrow::Buffer::FromString(std::string(bytes))};
    arrow::ipc::DictionaryMemo dictionaries;
    return arrow::ipc::ReadSchema(&input, &dictionaries).ValueOr(nullptr);
}

}  // namespace tailrace
