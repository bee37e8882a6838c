#pragma once

#include <string>

#include "config/settings.hpp"
#include "daemon/persist/environment.hpp"

namespace larder::persist {

// If `dir` holds a file named "restore", this makes it the snapshot, sets the other files aside and
// discards the segment. The file keeps that name until the last step, so after a kill or a power
// cut the next start simply does all of it again.
Result<> restore_if_asked(const Environment& environment, const config::Settings& settings);

// Sets aside every snapshot and journal in `dir`; see set_aside().
Result<> set_aside_saved_files(const Environment& environment, const std::string& dir,
                               std::string_view reason);

}  // namespace larder::persist
