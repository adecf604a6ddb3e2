# shellcheck shell=sh
# Put in front of every script that runs in a pod. The exit codes are named in mod.rs.

refuse() {
  printf '%s\n' "$2" >&2
  exit "$1"
}

has() {
  command -v "$1" >/dev/null 2>&1
}

need() {
  missing=
  for tool; do has "$tool" || missing="$missing $tool"; done
  [ -z "$missing" ] || refuse 1 "the image lacks:$missing"
}

# A pattern that matches nothing stands for itself.
exists() {
  [ -e "$1" ] || [ -L "$1" ]
}

unset CDPATH TAR_OPTIONS
export LC_ALL=C
