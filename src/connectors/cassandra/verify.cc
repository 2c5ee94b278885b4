#include "connectors/cassandra/verify.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "connectors/cassandra/table.h"
#include "connectors/cassandra/values.h"
#include "pipeline/verify_errors.h"
#include "pipeline/verify_scanned.h"

namespace tailrace::cassandra {
namespace {

// It reads Cassandra itself, and never the cell store.
class KeyspaceSide final : public ScannedSource {
public:
    KeyspaceSide(Address address, Concealment concealment, std::stop_token stop)
        : address_(std::move(address)), concealment_(std::move(concealment)), stop_(std::move(stop)) {}

    std::uint64_t open_rows(const SchemaPtr& schema) override {
        schema_ = schema;
        masks_ = concealment_.masks_of(*schema);
        masks_.resize(schema->columns.size());
        connection_ = std::make_unique<Connection>(address_, stop_);
        find_layout();
        selection_ = std::make_unique<Selection>(address_, Cluster::read(*connection_), layout_, false);
        return estimate_rows();
    }

    Sees scan_rows(std::span<const KeyText> keys, const Receive& receive) override {
        const auto wanted = std::ranges::to<std::set>(keys);
        if (const auto queries = queries_for(wanted); queries && !wanted.empty()) {
            for (const auto some : *queries | std::views::chunk(Connection::most_at_once)) {
                for (const Page& page : connection_->ask(some)) {
                    if (!page.rows.empty()) hand_over(page.rows[0], wanted, receive);
                }
            }
            return {};
        }
        std::vector<ScanRange> ranges = selection_->ranges();
        while (const auto rows = selection_->next_pages(*connection_, ranges)) {
            for (const Values& row : *rows) hand_over(row, wanted, receive);
        }
        return {};
    }

private:
    // Of the columns that are compared, which have the key first.
    void find_layout() {
        const Keyspace keyspace = Keyspace::read(*connection_, address_.keyspace);
        for (const CatalogTable& table : keyspace.tables | std::views::values) {
            if (id_of(table.layout) != schema_->id || table.unreadable) continue;
            layout_ = table.layout;
            layout_.fields.clear();
            for (const Column& column : schema_->columns) {
                if (const Field* field = table.layout.find(column.name)) layout_.fields.push_back(*field);
            }
            if (layout_.fields.size() == schema_->columns.size()) return;
        }
        throw changed_while_compared();
    }

    // It counts partitions, and only of the node's own ranges.
    std::uint64_t estimate_rows() {
        std::uint64_t partitions = 0;
        try {
            for (const Values& range : connection_->rows({"SELECT partitions_count FROM system.size_estimates WHERE "
                                                          "keyspace_name = ? AND table_name = ?",
                                                          {address_.keyspace, layout_.name}}))
                partitions += number_in<std::uint64_t>(range.at(0).value_or(""));
        } catch (const Error& error) {
            if (error.code() != unauthorized) throw;
        }
        return partitions;
    }

    void hand_over(const Values& row, const std::set<KeyText>& wanted, const Receive& receive) const {
        // A partition with only static values has no row.
        if (!row.at(layout_.key_fields - 1)) return;
        Texts texts;
        texts.reserve(row.size());
        for (const auto& [field, value, mask] : std::views::zip(layout_.fields, row, masks_)) {
            Value& text = texts.emplace_back(
                value.transform([&](const std::string& bytes) { return text_of(field.type, bytes); }));
            if (text && mask != nullptr) text = mask->apply(*text);
        }
        KeyText key;
        for (const std::uint32_t column : schema_->key) key.push_back(texts[column].value_or(""));
        if (wanted.empty() || wanted.contains(key)) receive(texts);
    }

    // Nothing if a key is of a type that cannot be made from its text.
    [[nodiscard]] std::optional<std::vector<Query>> queries_for(const std::set<KeyText>& keys) const {
        std::vector<Query> queries;
        for (const KeyText& key : keys) {
            std::vector<std::string> values;
            for (const auto& [field, text] : std::views::zip(layout_.fields, key)) {
                Value value = value_from(field.type, text);
                if (!value || value->empty()) return std::nullopt;
                values.push_back(std::move(*value));
            }
            queries.push_back(selection_->of_key(std::move(values)));
        }
        return queries;
    }

    const Address address_;
    const Concealment concealment_;
    const std::stop_token stop_;
    std::unique_ptr<Connection> connection_;
    SchemaPtr schema_;
    Layout layout_;
    std::unique_ptr<Selection> selection_;
    std::vector<const Mask*> masks_;
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(const Address& address, const SourceOptions& options,
                                                 const std::stop_token& stop) {
    return std::make_unique<KeyspaceSide>(address, options.concealment, stop);
}

}  // namespace tailrace::cassandra
