#pragma once

#include <string>

#include "control/data_directory.h"
#include "log/commons.h"

namespace tailrace {

// For a message. A command that is given --cluster has a directory which the user never named.
inline std::string place_name(const DataDirectory& directory) {
    const CommonPlace place = common_place(directory.root());
    return place ? place.commons->label() : directory.root().string();
}

}  // namespace tailrace
