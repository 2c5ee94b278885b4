#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "connectors/mysql/slot.h"
#include "pipeline/verify_hasher.h"

namespace tailrace::mysql {

// Reads one table at a time, for either side of a comparison.
class TableScanner {
public:
    using Connect = std::function<std::unique_ptr<Connection>()>;

    struct Table {
        TableName name;
        SchemaPtr schema;
        std::vector<Slot> slots;  // One for each column.
        std::string filter = "TRUE";
        bool nulls_impossible_dates = false;
    };

    explicit TableScanner(Connect connect) : connect_(std::move(connect)) {}

    // After a failure, the next call has a new connection.
    void use(const std::function<void(Connection&)>& work);
    void open(Table table) { table_ = std::move(table); }

    // Hands over the rows of `keys`, and perhaps others, as Postgres prints their cells. Without keys, all rows.
    // `first` runs before that, and sees the same moment.
    void scan(std::span<const KeyText> keys, const std::function<void(const Texts&)>& receive,
              const std::function<void(Connection&)>& first = {});

private:
    [[nodiscard]] std::string has_key_among(std::span<const KeyText> keys) const;

    Connect connect_;
    std::unique_ptr<Connection> connection_;
    Table table_;
};

}  // namespace tailrace::mysql
