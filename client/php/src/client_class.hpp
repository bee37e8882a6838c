// Larder\Client, which stubs/larder.php describes.
#pragma once

namespace larder_php {

void register_client_class();

}  // namespace larder_php
