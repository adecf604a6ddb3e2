# shellcheck shell=sh
# Makes PATH from standard input, which a lost connection ends just as a finished upload does.
#   PATH MARK file MODE SIZE
#   PATH MARK tar|entries [COMMAND...]   COMMAND is run afterwards, and must succeed too
path=$1 mark=$2 format=$3
shift 3
need mkdir mv rm chmod

# Sets $decoded. The dot guards a line end at the end of a name.
decode() {
  decoded=$(printf '%b.' "$1")
  decoded=${decoded%.}
}

read_entries() {
  while read -r type name mode extra; do
    decode "$name"
    name=$stage/$decoded
    case $type in
      folder) mkdir -m "$mode" "$name" ;;
      link) need ln && decode "$extra" && ln -s -- "$decoded" "$name" ;;
      file) dd of="$name" bs=65536 count="$extra" iflag=fullblock,count_bytes status=none && chmod "$mode" "$name" ;;
    esac || exit
  done
}

# Moves what folder $1 holds into folder $2, many names at a time, following no link.
merge() (
  from=$1 to=$2
  set --
  for item in "$from"/* "$from"/.[!.]* "$from"/..?*; do
    twin=$to/${item##*/}
    if [ -d "$item" ] && [ ! -L "$item" ] && [ -d "$twin" ] && [ ! -L "$twin" ]; then
      merge "$item" "$twin" || exit
    elif exists "$item"; then
      set -- "$@" "$item"
      [ $# -lt 200 ] || { mv -f "$@" "$to/" && set --; } || exit
    fi
  done
  [ $# = 0 ] || mv -f "$@" "$to/"
)

place=${path%/*}/
if [ "$format" = file ]; then
  need cat
  has stat || need wc
  [ ! -d "$path" ] || refuse 81 "$path is a folder; name the copy itself, not the folder that it goes in"
else
  case $format in
    tar) has tar || exit 83 ;;
    entries) has dd || refuse 1 "the image lacks: tar or dd" ;;
  esac
  # An existing folder may be a mount point, and nothing can be renamed across one.
  if [ -d "$path" ]; then
    place=$path/
  elif exists "$path"; then
    refuse 81 "$path is a file, and the source is a folder"
  fi
fi

# An earlier attempt may still be waiting for the rest of its input.
rm -rf "$place.$mark".* 2>/dev/null
stage=$place.$mark.$$
mkdir -p "$stage" || exit
# An exit with input unread would reset the connection and lose the reason.
trap 'rm -rf "$stage"; ! has cat || cat >/dev/null' EXIT
trap 'exit 82' HUP PIPE TERM
# No input is sent before this.
printf .

if [ "$format" = file ]; then
  cat >"$stage/copy" || exit
  size=$(stat -c %s "$stage/copy" 2>/dev/null || wc -c <"$stage/copy")
  [ "$size" -eq "$2" ] || refuse 82 "only $size of $2 bytes arrived"
  chmod "$1" "$stage/copy" && mv -f "$stage/copy" "$path" || exit
else
  if [ "$format" = tar ]; then tar xpof - -C "$stage" || exit; else read_entries; fi
  [ -e "$stage/complete" ] || refuse 82 "only part of the tree arrived"
  if [ -d "$path" ]; then merge "$stage/copy" "$path"; else mv "$stage/copy" "$path"; fi || exit
  while read -r mode name; do
    decode "$name"
    [ "$path/$decoded" = "$place" ] || chmod "$mode" "$path/$decoded" || exit
  done <"$stage/locked"
  [ $# = 0 ] || "$@" >/dev/null || exit 1
fi
echo "$mark"
