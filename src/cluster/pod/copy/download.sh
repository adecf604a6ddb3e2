# shellcheck shell=sh
# Prints a file or tree: a line that names the format, the content, and an end mark if all went well.
#   PATH MARK all           everything
#   PATH MARK from OFFSET   everything from that byte on, counting from 1
#   PATH MARK digest        the SHA-256 of a file's content, or of everything for a tree
path=$1 mark=$2

mode_of() {
  stat -L -c %a "$1" 2>/dev/null || if [ -x "$1" ]; then echo 755; else echo 644; fi
}

# Without tar, an entry is its type, mode and name, each ended by NUL, then its content and the mark.
entry() {
  printf '%s\000%s\000%s\000' "$1" "$(mode_of "$2")" "$2"
}

walk() {
  if [ ! -r "$1" ] || [ ! -x "$1" ]; then refuse 1 "$path/$1: permission denied"; fi
  entry folder "$1"
  printf %s "$mark"
  for name in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -L "$name" ]; then
      need readlink
      entry link "$name" && readlink -n "$name" && printf %s "$mark" || exit
    elif [ -d "$name" ]; then
      walk "$name"
    elif [ -f "$name" ]; then
      entry file "$name" && cat "$name" && printf %s "$mark" || exit
    elif [ -e "$name" ]; then
      entry special "$name" && printf %s "$mark"
    fi
  done
}

everything() {
  if [ -f "$path" ]; then
    need cat
    echo "file $(mode_of "$path")"
    cat "$path" && printf %s "$mark" || exit
  elif has tar; then
    echo tar
    tar cf - -C "$path" . || exit
  else
    need cat
    echo entries
    cd "$path" || exit
    walk .
  fi
  printf 'end\000%s.' "$mark"
}

[ -e "$path" ] || refuse 80 "$path does not exist"
[ -f "$path" ] || [ -d "$path" ] || refuse 81 "$path is neither a file nor a folder"
case $3 in
  all) everything ;;
  from) need tail sha256sum && everything | tail -c "+$4" ;;
  digest) if [ -f "$path" ]; then sha256sum <"$path"; else everything | sha256sum; fi ;;
esac
