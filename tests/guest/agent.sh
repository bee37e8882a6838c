# shellcheck shell=sh
# Runs in the guest. Each line that comes on the second serial port is a shell script in base64, and
# the answer is a line with its exit status and its output in base64.
exec <>/dev/ttyS1 >&0
stty raw -echo
PATH=/run/tests:$PATH
export DEBIAN_FRONTEND=noninteractive
echo ready
while read -r script; do
  echo "$script" | base64 -d >/run/tests/script
  bash -e -o pipefail /run/tests/script </dev/null >/run/tests/output 2>&1
  echo "$? $(base64 -w0 /run/tests/output)"
done
