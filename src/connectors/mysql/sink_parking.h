#pragma once

#include "connectors/mysql/sink_definer.h"
#include "pipeline/parking.h"

namespace tailrace::mysql::target {

// The bookkeeping table of parked changes. Only a sink that parks makes it, and without it nothing is parked.
class ParkedTable final : public ParkingStore {
public:
    ParkedTable(Writer& writer, const Ledger& ledger, const LogId& log);

    // Outside a transaction.
    void make();
    // Another log may have claimed a table since, and an empty map stands for a sink that is dropped.
    void keep_only(const std::map<TableId, SinkState::Table>& tables);
    void take_over(const LogId& earlier);

    std::vector<ParkedRecord> page_from(std::uint64_t number) override;
    std::vector<ParkedRecord> page_of(std::span<const std::uint64_t> numbers) override;
    void write(const ParkedRecord& record) override;
    void remove(std::uint64_t number) override;
    void append_cells(TableId table, const std::string& cells) override;
    void mark_outdated(TableId table) override;
    std::vector<std::uint64_t> remove_outdated(TableId table) override;

private:
    std::vector<ParkedRecord> read_page(const std::string& condition);
    [[nodiscard]] std::string is_of_table(TableId table) const;

    Connection& connection_;
    const Server& server_;
    const std::string table_;
    const std::string log_;  // In SQL.
    bool exists_;
};

}  // namespace tailrace::mysql::target
