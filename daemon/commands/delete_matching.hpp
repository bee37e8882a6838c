#pragma once

namespace larder::commands {

struct Call;

// DELMATCH pattern [EXCEPT pattern], which is Larder's own command. It replies with the number of
// keys that it has deleted. By then, a matching key is there only if it was written meanwhile.
void delete_matching(Call& call);

}  // namespace larder::commands
