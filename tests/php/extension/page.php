<?php
// Evaluates the body of a request to php-fpm.

declare(strict_types=1);

require __DIR__ . '/evaluate.php';

echo evaluate(file_get_contents('php://input'));
