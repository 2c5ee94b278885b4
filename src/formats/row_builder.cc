// Arrow's builders have an interface for each type. The layouts are far fewer, so there is a class for each of those.

#include "formats/row_builder.h"

#include <arrow/array/data.h>
#include <arrow/buffer_builder.h>
#include <arrow/record_batch.h>
#include <arrow/util/binary_view_util.h>
#include <fmt/format.h>

#include <map>

#include "base/error_code.h"
#include "base/text.h"
#include "change/arrow_support.h"
#include "formats/column_names.h"
#include "formats/input_file.h"
#include "formats/readers.h"
#include "formats/scalars.h"
#include "formats/value_types.h"

namespace tailrace::formats {
namespace {

using Kind = Value::Kind;
using TypePtr = std::shared_ptr<arrow::DataType>;

constexpr std::int64_t max_batch_rows = 65'536;

// Counts what the columns hold.
struct Tally {
    std::size_t batch = 0;
    std::size_t row = 0;
};

class Bytes {
public:
    explicit Bytes(Tally& tally) : tally_(tally) {}

    [[nodiscard]] std::int64_t size() const { return builder_.length(); }
    std::shared_ptr<arrow::Buffer> take() { return must(builder_.Finish()); }

    // Zeroed.
    char* extend(std::int64_t count) {
        tally_.row += static_cast<std::size_t>(count);
        if (tally_.row > max_row_bytes) throw too_large();
        if (builder_.capacity() - size() <= count) must(builder_.Reserve(count + 1));
        builder_.UnsafeAppend(count, 0);
        return builder_.mutable_data_as<char>() + size() - count;
    }

    void put_integer(std::int64_t number, int width) {
        std::memcpy(extend(width), &number, static_cast<std::size_t>(width));
    }

private:
    Tally& tally_;
    arrow::BufferBuilder builder_;
};

TypePtr storage_of(const TypePtr& type) {
    if (type->id() != arrow::Type::EXTENSION) return type;
    return storage_of(static_cast<const arrow::ExtensionType&>(*type).storage_type());
}

class Column {
public:
    Column(const arrow::Field& field, Tally& tally)
        : declared(field.type()), storage(*storage_of(declared)), counts(tally), nullable_(field.nullable()) {}
    virtual ~Column() = default;

    [[nodiscard]] std::int64_t length() const { return validity_.length(); }

    void add(const Value& value) {
        if (value.kind != Kind::null) {
            put(value);
            return count(true);
        }
        if (!nullable_) {
            throw BadValue{"there is no value, and the column cannot be NULL", "Give it a value.",
                           error_code::schema_mismatch};
        }
        add_blank(false);
    }

    // NULL, or else any value at all.
    void add_blank(bool valid) {
        put_blank(valid);
        count(valid);
    }

    // Takes up a place that no one will look at, such as beneath a NULL.
    void add_filler() { add_blank(!nullable_); }

    std::shared_ptr<arrow::ArrayData> take() {
        auto data = std::make_shared<arrow::ArrayData>(declared, length(), validity_.false_count());
        data->buffers.push_back(must(validity_.Finish()));
        if (!arrow::internal::may_have_validity_bitmap(storage.id())) {
            data->null_count = storage.id() == arrow::Type::NA ? data->length : 0;
            data->buffers[0] = nullptr;
        }
        take_into(*data);
        return data;
    }

protected:
    void count(bool valid) { must(validity_.Append(valid)); }

    void expect(bool holds, const Value& value, std::string_view wanted) const {
        if (holds) return;
        throw misfit(value.text, *declared, fmt::format("it is not {}", wanted), fmt::format("Write {}.", wanted));
    }

    TypePtr declared;
    const arrow::DataType& storage;
    Tally& counts;

private:
    virtual void put(const Value& value) = 0;
    virtual void put_blank(bool valid) = 0;
    // Adds all but the validity.
    virtual void take_into(arrow::ArrayData& data) = 0;

    bool nullable_;
    arrow::TypedBufferBuilder<bool> validity_;
};

std::unique_ptr<Column> make_column(const arrow::Field& field, Tally& tally);

class NullColumn final : public Column {
public:
    using Column::Column;

private:
    void put(const Value& value) override { expect(false, value, "null"); }
    void put_blank(bool /*valid*/) override {}
    void take_into(arrow::ArrayData& /*data*/) override {}
};

class BooleanColumn final : public Column {
public:
    using Column::Column;

private:
    void put(const Value& value) override {
        char flag = 0;
        parse_(value.text, &flag);
        must(bits_.Append(flag != 0));
    }
    void put_blank(bool /*valid*/) override { must(bits_.Append(false)); }
    void take_into(arrow::ArrayData& data) override { data.buffers.push_back(must(bits_.Finish())); }

    ScalarParser parse_ = scalar_parser(*declared);
    arrow::TypedBufferBuilder<bool> bits_;
};

class FixedColumn final : public Column {
public:
    using Column::Column;

private:
    void put(const Value& value) override {
        expect(value.is_text() || storage.id() != arrow::Type::FIXED_SIZE_BINARY, value, "a string");
        parse_(value.text, values_.extend(width_));
    }
    void put_blank(bool /*valid*/) override { values_.extend(width_); }
    void take_into(arrow::ArrayData& data) override { data.buffers.push_back(values_.take()); }

    ScalarParser parse_ = scalar_parser(*declared);
    int width_ = storage.byte_width();
    Bytes values_{counts};
};

class BytesColumn final : public Column {
public:
    using Column::Column;

private:
    void put(const Value& value) override {
        if (json_) {
            json_->parse(value.text);
        } else {
            expect(value.is_text(), value, "a string in double quotes");
        }
        if (is_text(storage)) return put_bytes(value.text);
        put_bytes(parse_base64(trimmed(value.text), *declared));
    }

    void put_blank(bool valid) override { put_bytes(json_ && valid ? "null" : ""); }

    void put_bytes(std::string_view bytes) {
        const auto start = static_cast<std::int32_t>(bytes_.size());
        std::ranges::copy(bytes, bytes_.extend(std::ssize(bytes)));
        if (!is_view_) return index_.put_integer(start, offset_width_);
        const auto view = arrow::util::ToBinaryView(bytes.data(), static_cast<std::int32_t>(bytes.size()), 0, start);
        std::memcpy(index_.extend(sizeof view), &view, sizeof view);
    }

    void take_into(arrow::ArrayData& data) override {
        if (!is_view_) index_.put_integer(bytes_.size(), offset_width_);
        data.buffers.push_back(index_.take());
        data.buffers.push_back(bytes_.take());
    }

    std::unique_ptr<JsonParser> json_ =
        extension_name(*declared) == "arrow.json" ? std::make_unique<JsonParser>() : nullptr;
    bool is_view_ = arrow::is_binary_view_like(storage.id());
    int offset_width_ = arrow::offset_bit_width(storage.id()) / 8;
    Bytes index_{counts};  // Offsets or views.
    Bytes bytes_{counts};
};

// A column that is made of one column for each of its type's fields.
class ParentColumn : public Column {
public:
    ParentColumn(const arrow::Field& field, Tally& tally) : Column(field, tally) {
        for (const auto& child : storage.fields()) children.push_back(make_column(*child, tally));
    }

protected:
    void add_to(std::size_t child, const Value& value) {
        try {
            children[child]->add(value);
        } catch (BadValue& bad) {
            bad.leave(storage.fields()[child]->name());
            throw;
        }
    }

    [[nodiscard]] ColumnNames names() const { return ColumnNames{arrow::Schema{storage.fields()}.field_names()}; }

    void take_children(arrow::ArrayData& data) {
        for (const auto& child : children) data.child_data.push_back(child->take());
    }

    std::vector<std::unique_ptr<Column>> children;

private:
    void take_into(arrow::ArrayData& data) override { take_children(data); }
};

class StructColumn final : public ParentColumn {
public:
    using ParentColumn::ParentColumn;

    template <typename ValueOf>
    void add_in_order(const ValueOf& value_of) {
        for (std::size_t i = 0; i < children.size(); ++i) add_to(i, value_of(i));
        count(true);
    }

private:
    void put(const Value& value) override {
        expect(value.kind == Kind::object, value, "a JSON object");
        std::size_t next = 0;
        value.for_each_item([&](const Value& member) {
            const bool in_order = next < children.size() && storage.fields()[next]->name() == member.key;
            const std::size_t child = in_order ? next : names_.require(member.key);
            if (children[child]->length() > length()) throw repeated_name(member.key);
            add_to(child, member);
            next = child + 1;
        });
        for (std::size_t i = 0; i < children.size(); ++i) {
            if (children[i]->length() == length()) add_to(i, {});
        }
    }

    void put_blank(bool /*valid*/) override {
        for (const auto& child : children) child->add_filler();
    }

    ColumnNames names_ = names();
};

class FixedListColumn final : public ParentColumn {
public:
    using ParentColumn::ParentColumn;

private:
    void put(const Value& value) override {
        expect(value.kind == Kind::array && std::cmp_equal(value.items, size_), value, wanted_);
        value.for_each_item([&](const Value& item) { children[0]->add(item); });
    }

    void put_blank(bool /*valid*/) override {
        for (std::int32_t i = 0; i < size_; ++i) children[0]->add_filler();
    }

    std::int32_t size_ = static_cast<const arrow::FixedSizeListType&>(storage).list_size();
    std::string wanted_ = fmt::format("a JSON array of length {}", size_);
};

// Lists, their views, and maps.
class ListColumn final : public ParentColumn {
public:
    using ParentColumn::ParentColumn;

private:
    void put(const Value& value) override {
        start(value.items);
        if (storage.id() == arrow::Type::MAP) return put_map(value);
        expect(value.kind == Kind::array, value, "a JSON array");
        value.for_each_item([&](const Value& item) { children[0]->add(item); });
    }

    void put_map(const Value& map) {
        constexpr std::string_view wanted = "a JSON object, or an array of [key, value] pairs";
        expect(map.is_nested(), map, wanted);
        auto& entries = static_cast<StructColumn&>(*children[0]);
        std::vector<std::string_view> keys;
        map.for_each_item([&](const Value& item) {
            if (map.kind == Kind::array) {
                expect(item.kind == Kind::array && item.items == 2, map, wanted);
                const Value& key = item.first_item();
                return entries.add_in_order([&](std::size_t i) -> auto& { return i == 0 ? key : key.next_sibling(); });
            }
            const Value key{Kind::string, keys.emplace_back(item.key)};
            entries.add_in_order([&](std::size_t i) -> auto& { return i == 0 ? key : item; });
        });
        std::ranges::sort(keys);
        if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) throw repeated_name(*twice);
    }

    void put_blank(bool /*valid*/) override { start(0); }

    void start(std::int64_t items) {
        offsets_.put_integer(children[0]->length(), width_);
        if (is_view_) sizes_.put_integer(items, width_);
    }

    void take_into(arrow::ArrayData& data) override {
        if (!is_view_) start(0);
        data.buffers.push_back(offsets_.take());
        if (is_view_) data.buffers.push_back(sizes_.take());
        take_children(data);
    }

    bool is_view_ = arrow::is_list_view(storage.id());
    int width_ = arrow::offset_bit_width(storage.id()) / 8;
    Bytes offsets_{counts};
    Bytes sizes_{counts};
};

class UnionColumn final : public ParentColumn {
public:
    using ParentColumn::ParentColumn;

private:
    void put(const Value& value) override {
        expect(value.kind == Kind::object && value.items == 1, value, "a JSON object whose one key names a member");
        const std::size_t member = names_.require(value.first_item().key);
        choose(member);
        add_to(member, value.first_item());
    }

    void put_blank(bool valid) override {
        expect(!children.empty(), {}, "a member");
        const auto nullable = std::ranges::find_if(storage.fields(), &arrow::Field::nullable);
        const auto member = static_cast<std::size_t>(nullable - storage.fields().begin()) % children.size();
        choose(member);
        children[member]->add_blank(valid);
    }

    void choose(std::size_t member) {
        codes_.put_integer(static_cast<const arrow::UnionType&>(storage).type_codes()[member], 1);
        if (is_dense_) return offsets_.put_integer(children[member]->length(), 4);
        for (std::size_t i = 0; i < children.size(); ++i) {
            if (i != member) children[i]->add_filler();
        }
    }

    void take_into(arrow::ArrayData& data) override {
        data.buffers.push_back(codes_.take());
        if (is_dense_) data.buffers.push_back(offsets_.take());
        take_children(data);
    }

    ColumnNames names_ = names();
    bool is_dense_ = storage.id() == arrow::Type::DENSE_UNION;
    Bytes codes_{counts};
    Bytes offsets_{counts};
};

// For an index or a run end. The batch is ended once half their range is used, to leave room for a whole row.
void require_countable(std::int64_t number, const arrow::DataType& counter, const arrow::DataType& type, Tally& tally) {
    const int bits = std::min(counter.bit_width() - (arrow::is_signed_integer(counter.id()) ? 1 : 0), 62);
    if (number >> (bits - 1) != 0) tally.batch = batch_bytes;
    if (number >> bits == 0) return;
    throw BadValue{fmt::format("there are more values than {} can number", type.ToString()),
                   "Publish to a topic whose column has wider indices.", error_code::schema_mismatch};
}

// Each row is a run of its own.
class RunColumn final : public Column {
public:
    using Column::Column;

private:
    void put(const Value& value) override {
        values_->add(value);
        end_run();
    }

    void put_blank(bool valid) override {
        values_->add_blank(valid);
        end_run();
    }

    void end_run() {
        require_countable(values_->length(), *end_type_, *declared, counts);
        ends_.put_integer(values_->length(), end_type_->byte_width());
    }

    void take_into(arrow::ArrayData& data) override {
        data.child_data = {arrow::ArrayData::Make(end_type_, data.length, {nullptr, ends_.take()}, 0), values_->take()};
    }

    TypePtr end_type_ = storage.field(0)->type();
    Bytes ends_{counts};
    std::unique_ptr<Column> values_ = make_column(*storage.field(1), counts);
};

class DictionaryColumn final : public Column {
public:
    using Column::Column;

private:
    void put(const Value& value) override {
        const auto [entry, fresh] = known_.try_emplace({value.kind, std::string{value.text}}, values_->length());
        if (fresh) values_->add(value);
        put_index(entry->second);
    }

    void put_blank(bool valid) override {
        if (valid && values_->length() == 0) values_->add_blank(true);
        put_index(0);
    }

    void put_index(std::int64_t index) {
        require_countable(index, *coded_.index_type(), *declared, counts);
        indices_.put_integer(index, coded_.index_type()->byte_width());
    }

    void take_into(arrow::ArrayData& data) override {
        data.buffers.push_back(indices_.take());
        data.dictionary = values_->take();
        known_.clear();
    }

    const arrow::DictionaryType& coded_ = static_cast<const arrow::DictionaryType&>(storage);
    std::map<std::pair<Kind, std::string>, std::int64_t> known_;
    Bytes indices_{counts};
    std::unique_ptr<Column> values_ = make_column(arrow::Field{"", coded_.value_type()}, counts);
};

std::unique_ptr<Column> make_column(const arrow::Field& field, Tally& tally) {
    const arrow::Type::type id = storage_of(field.type())->id();
    if (id == arrow::Type::NA) return std::make_unique<NullColumn>(field, tally);
    if (id == arrow::Type::BOOL) return std::make_unique<BooleanColumn>(field, tally);
    if (id == arrow::Type::STRUCT) return std::make_unique<StructColumn>(field, tally);
    if (id == arrow::Type::FIXED_SIZE_LIST) return std::make_unique<FixedListColumn>(field, tally);
    if (id == arrow::Type::RUN_END_ENCODED) return std::make_unique<RunColumn>(field, tally);
    if (id == arrow::Type::DICTIONARY) return std::make_unique<DictionaryColumn>(field, tally);
    if (arrow::is_union(id)) return std::make_unique<UnionColumn>(field, tally);
    if (arrow::is_nested(id)) return std::make_unique<ListColumn>(field, tally);
    if (arrow::is_fixed_width(id)) return std::make_unique<FixedColumn>(field, tally);
    return std::make_unique<BytesColumn>(field, tally);
}

}  // namespace

struct RowBuilder::State {
    explicit State(const arrow::Schema& schema)
        : rows(arrow::Field{"", arrow::struct_(schema.fields()), false}, tally) {
        for (const auto& field : schema.fields()) nested.push_back(arrow::is_nested(value_type(*field->type()).id()));
    }

    void end_row() { tally.batch += std::exchange(tally.row, 0); }

    Tally tally;
    StructColumn rows;
    std::vector<bool> nested;
    JsonParser json;
};

RowBuilder::RowBuilder(RowSchema schema) : schema_(std::move(schema)), state_(std::make_unique<State>(*schema_)) {}
RowBuilder::~RowBuilder() = default;

bool RowBuilder::full() const { return state_->tally.batch >= batch_bytes || state_->rows.length() == max_batch_rows; }

void RowBuilder::add_object(const Value& object) {
    state_->rows.add(object);
    state_->end_row();
}

void RowBuilder::add_fields(std::span<const Value> fields) {
    state_->rows.add_in_order([&](std::size_t i) -> const Value& {
        if (!state_->nested[i] || fields[i].kind == Kind::null) return fields[i];
        try {
            return state_->json.parse(fields[i].text);
        } catch (BadValue& bad) {
            bad.leave(schema_->fields()[i]->name());
            throw;
        }
    });
    state_->end_row();
}

Rows RowBuilder::take() {
    if (state_->rows.length() == 0) return nullptr;
    const auto data = state_->rows.take();
    state_->tally = {};
    return arrow::RecordBatch::Make(schema_, data->length, data->child_data);
}

}  // namespace tailrace::formats
