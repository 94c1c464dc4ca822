# shellcheck shell=sh disable=SC2154
# Prints another host's GPUs for remote.rs, which sets the variables that this script does not.
if smi=$(command -v nvidia-smi) || { smi=$in_wsl && [ -x "$smi" ]; }; then
  while :; do
    status=0
    reply=$("$smi" "--query-gpu=$fields" "$format" 2>&1) || status=$?
    # An old driver names the one field that it does not know.
    unknown=${reply#*Field \"}
    unknown=${unknown%%\"*}
    case $status:$fields in
      2:*,"$unknown",*) fields=${fields%%,"$unknown",*},${fields#*,"$unknown",} ;;
      *) break ;;
    esac
  done
  printf 'nvidia %s %s\n%s\n' "$status" "$fields" "$reply"
else
  echo absent
fi

# Each line of each file, after the file's path and a colon.
show() {
  for file; do
    [ ! -e "$file" ] || grep '' "$file" /dev/null 2>&1 || true
  done
}
echo "$separator"
for sign in /sys/bus $signs; do
  [ ! -e "$sign" ] || echo "$sign:"
done
show "$nodes"/*/properties
for device in "$devices"/*; do
  [ -e "$device" ] || continue
  read -r class <"$device/class" || echo "cannot read $device/class"
  case $class in
    0x03* | 0x12*)
      show "$device/class" "$device/vendor" "$device/device" "$device/ras/gpu_vram_bad_pages" \
        "$device"/ras/*_err_count "$device"/ras/aca_*
      ;;
  esac
done
