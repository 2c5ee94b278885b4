#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tailrace {

// Both draw from the kernel, so two processes, or two clones of one machine, never share a sequence.
std::uint64_t random_u64();
// Lower-case hexadecimal digits.
std::string random_hex(std::size_t digits);

}  // namespace tailrace
