#!/usr/bin/env bash
# verify.sh       searches every state of protocol.pml, and passes if no assertion fails.
# verify.sh FLAW  defines FLAW, and passes if the reader's assertion then fails.
set -euo pipefail

model=$(realpath "$(dirname "$0")/protocol.pml")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

spin ${1:+"-D$1"} -a "$model"
cc -w -DSAFETY -DMEMLIM=1024 -o pan pan.c
./pan -n -w22 | tee report

if (($# > 0)); then
  grep -q 'assertion violated.*acceptable' report
else
  grep -q 'errors: 0$' report && ! grep -Eq 'not completed|depth too small' report
fi
