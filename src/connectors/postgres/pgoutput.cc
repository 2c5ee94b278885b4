#include "connectors/postgres/pgoutput.h"

#include "base/error.h"

namespace tailrace::postgres {
namespace {

void read_tuple(WireReader& in, std::vector<WireCell>& cells) {
    cells.resize(in.number<std::uint16_t>());
    for (WireCell& cell : cells) {
        switch (in.letter()) {
            case 't': cell = {WireCell::Kind::text, in.sized()}; break;
            case 'n': cell = {WireCell::Kind::null, {}}; break;
            case 'u': cell = {WireCell::Kind::unchanged, {}}; break;
            default: WireReader::malformed();
        }
    }
}

}  // namespace

void WireReader::malformed() {
    throw Error{ErrorKind::needs_person, "the source sent a message that does not follow Postgres's protocol",
                "Check that the address leads to Postgres 13 or later, with no proxy in between."};
}

CommitId read_begin(WireReader& in) {
    CommitId commit{.lsn = in.lsn()};
    commit.time = in.number<std::int64_t>();
    commit.xid = in.number<std::uint32_t>();
    return commit;
}

Lsn read_commit(WireReader& in) {
    in.take(1 + sizeof(Lsn));
    return in.lsn();
}

RelationMessage read_relation(WireReader& in) {
    RelationMessage relation{
        in.number<Oid>(), {std::string(in.terminated()), std::string(in.terminated())}, in.letter()};
    for (auto left = in.number<std::uint16_t>(); left > 0; --left) {
        const bool in_identity = in.number<std::uint8_t>() % 2 != 0;
        relation.columns.push_back(
            {std::string(in.terminated()), in_identity, in.number<Oid>(), in.number<std::int32_t>()});
    }
    return relation;
}

void read_row(char type, WireReader& in, RowMessage& row) {
    row.relation = in.number<Oid>();
    row.old = RowMessage::Old::none;
    char part = in.letter();
    if (type != 'I' && (part == 'K' || part == 'O')) {
        row.old = part == 'K' ? RowMessage::Old::key : RowMessage::Old::whole;
        read_tuple(in, row.old_cells);
        if (type == 'D') return;
        part = in.letter();
    }
    if (type == 'D' || part != 'N') WireReader::malformed();
    read_tuple(in, row.new_cells);
}

std::vector<Oid> read_truncate(WireReader& in) {
    auto left = in.number<std::uint32_t>();
    in.take(1);  // CASCADE and RESTART IDENTITY: the list already names every table reached.
    std::vector<Oid> relations;
    for (; left > 0; --left) relations.push_back(in.number<Oid>());
    return relations;
}

LogicalMessage read_logical_message(WireReader& in) {
    return {in.number<std::uint8_t>() % 2 != 0, in.lsn(), in.terminated(), in.sized()};
}

}  // namespace tailrace::postgres
