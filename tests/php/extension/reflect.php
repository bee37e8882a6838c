<?php
// Describes functions and classes by all that a caller can rely on.

declare(strict_types=1);

function signature(ReflectionFunctionAbstract $function): array
{
    $parameters = array_map(fn ($each) => [
        $each->getName(), (string) $each->getType(), $each->isOptional(), $each->isVariadic(),
        $each->isPassedByReference(),
        $each->isDefaultValueAvailable() ? var_export($each->getDefaultValue(), true) : null,
    ], $function->getParameters());
    return [$parameters, (string) $function->getReturnType(), $function->isStatic()];
}

function outline(string $name): array
{
    $class = new ReflectionClass($name);
    $methods = [];
    foreach ($class->getMethods(ReflectionMethod::IS_PUBLIC) as $method) {
        if ($method->class === $name) {
            $methods[$method->name] = signature($method);
        }
    }
    return [
        'parent' => get_parent_class($name), 'interfaces' => class_implements($name),
        'final' => $class->isFinal(), 'constants' => $class->getConstants(), 'methods' => $methods,
    ];
}

function starting_with(string $start, array $names): array
{
    $names = array_filter($names, fn ($name) => str_starts_with($name, $start));
    return array_combine($names, $names);
}

function outline_apcu(): array
{
    $functions = starting_with('apcu_', get_defined_functions()['internal']);
    $constants = starting_with('APC', array_keys(get_defined_constants()));
    return [
        'functions' => array_map(fn ($f) => signature(new ReflectionFunction($f)), $functions),
        'constants' => array_map('constant', $constants),
        'iterator' => outline('APCUIterator'),
    ];
}

function outline_larder(): array
{
    return array_map('outline', starting_with('Larder\\', get_declared_classes()));
}
