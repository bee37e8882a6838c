# awk -f help_to_man.awk HELP PAGE prints PAGE, with its line ".HELP" replaced by what HELP says
# after its usage line.

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  sub(/^ +/, "", text)
  return "\\&" text
}

function add(lines) { body = body lines "\n" }

FILENAME == ARGV[2] {
  if ($0 == ".HELP") printf "%s", body; else print
  next
}

!started { started = /^[Uu]sage:/; next }

/^$/ { in_paragraph = 0; next }

/^[^ ].*:$/ && !in_paragraph { add(".SS " escaped(substr($0, 1, length($0) - 1))); next }

/^[^ ]/ {
  if (!in_paragraph) add(".PP")
  in_paragraph = 1
  add(escaped($0))
  next
}

# The description of a term that was too long to share its line.
/^          / { add(escaped($0)); next }

# A term, then two spaces or more and its description.
{
  in_paragraph = 0
  sub(/^ +/, "")
  gap = index($0 "  ", "  ")
  add(".TP\n\\fB" escaped(substr($0, 1, gap - 1)) "\\fR")
  if (gap <= length($0)) add(escaped(substr($0, gap)))
}
