#pragma once

#include <set>
#include <string>
#include <string_view>

#include "base/encoding.h"
#include "control/definition.h"
#include "pipeline/progress.h"

// What the records and notices that workers exchange are made of. Each `take` throws an Error.
namespace tailrace::wire {

inline constexpr std::uint64_t format = 1;

template <typename Write>
std::string message(Write write) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(format);
    write(out);
    return std::string{bytes.view()};
}

inline Decoder open(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(format, "a message of another worker");
    return in;
}

void put(Encoder& out, const Settings& settings);
Settings take_settings(Decoder& in);
void put(Encoder& out, const Definition& definition);
Definition take_definition(Decoder& in);
void put(Encoder& out, const std::set<TableId>& tables);
std::set<TableId> take_tables(Decoder& in);
void put(Encoder& out, const std::optional<Error>& error);
std::optional<Error> take_error(Decoder& in);
void put(Encoder& out, const Lineage& lineage);
Lineage take_lineage(Decoder& in);
// Only what a sink has.
void put(Encoder& out, const Progress& progress);
Progress take_progress(Decoder& in);

}  // namespace tailrace::wire
