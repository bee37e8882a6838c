<?php
// Evaluates each line of its input, which is a piece of PHP as a JSON string.

declare(strict_types=1);

require __DIR__ . '/evaluate.php';

// After an echo, PHP would take the headers to be sent and refuse to start a session.
while (($_line = fgets(STDIN)) !== false) {
    fwrite(STDOUT, evaluate(json_decode($_line)));
}
