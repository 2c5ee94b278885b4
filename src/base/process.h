#pragma once

#include <sys/types.h>

#include <cstdint>

namespace tailrace {

// getpid() without the system call, for checks on a hot path that this is not a forked child.
pid_t process_id();

// While it lives, a forked child has /dev/null in place of the descriptor. Otherwise a child that outlived a killed
// parent would go on holding its locks, and its replication slot.
class NotInherited {
public:
    enum class Closer : std::uint8_t {
        owner,    // Only after this is gone.
        library,  // At any time, after which the number may be some other file's.
    };

    NotInherited(int descriptor, Closer closer);
    NotInherited(const NotInherited&) = delete;
    NotInherited& operator=(const NotInherited&) = delete;
    NotInherited(NotInherited&&) = delete;
    NotInherited& operator=(NotInherited&&) = delete;
    ~NotInherited();

private:
    struct All;
    static All& all();
    void replace_in_child() const;

    const int descriptor_;
    const ino_t inode_;  // 0 if the number is enough.
};

}  // namespace tailrace
