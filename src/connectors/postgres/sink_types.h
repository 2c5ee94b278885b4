#pragma once

#include <optional>
#include <string>
#include <vector>

#include "change/schema.h"

// How a type at the target (`theirs`) can be brought to the source's definition (`ours`). No I/O.
namespace tailrace::postgres {

// The statements that give an enum the labels that it lacks, each in its place. Labels that only it has do no harm.
std::vector<std::string> add_labels(const TypeDefinition& theirs, const TypeDefinition& ours);

// The statements that rename, add and perhaps drop a composite's fields, if that is enough.
std::optional<std::string> alter_fields(const TypeDefinition& theirs, const TypeDefinition& ours, bool may_drop);

}  // namespace tailrace::postgres
