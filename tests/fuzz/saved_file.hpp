// What the snapshot and journal targets share. An input is a byte of options, and then a file.
#pragma once

#include <string>
#include <vector>

#include "disk/format.hpp"

namespace larder::fuzz {

// A collection's value is a short form of its members; see append_collection().
using Frames = std::vector<std::vector<disk::Record>>;

// Inputs that hold these frames, as disk::Writer writes them. Aborts unless each one loads.
std::vector<std::string> seeds_of(disk::FileKind kind, const Frames& frames);

// Loads the file, and audits the cache whether that succeeds or not. True if it does.
bool load_and_audit(disk::FileKind kind, std::string_view input);

}  // namespace larder::fuzz
