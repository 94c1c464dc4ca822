# shellcheck shell=bash
# A stand-in for nvidia-smi. Its healthy values and layouts follow public captures of drivers 590 to
# 610, and its faults follow the manual and bug reports. gpu_host.rs describes the file that it reads.
{
  read -r driver
  mapfile -t cards
} <"$GPU_HOST"

case $driver in
  hangs) sleep 600 ;;
  unloaded) echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver." && exit 9 ;;
  mismatch) echo "Failed to initialize NVML: Driver/library version mismatch" && exit 18 ;;
esac
((${#cards[@]})) || { echo "No devices were found" && exit 6; }

# Sets $cell to a field's value, and fails for a field that the driver does not have.
cell() {
  case $1:$health in
    index:*) cell=$index ;;
    uuid:* | gpu_uuid:*) cell=GPU-${index}a ;;
    name:*) cell=$name ;;
    pid:*) cell=$holder ;;
    memory.total:*) cell=$total ;;
    memory.used:* | used_gpu_memory:*) cell=$used ;;
    mig.mode.current:*) ((instances >= 0)) && cell=Enabled || cell=Disabled ;;
    pstate:reset | temperature.gpu:reset) cell='[GPU requires reset]' ;;
    pstate:*) cell=P0 ;;
    temperature.gpu:*) cell=33 ;;
    compute_mode:exclusive) cell=Exclusive_Process ;;
    compute_mode:prohibited) cell=Prohibited ;;
    compute_mode:*) cell=Default ;;
    ecc.errors.*:ecc) cell=1 ;;
    ecc.errors.*:*) cell=0 ;;
    retired_pages.pending:pages | remapped_rows.failure:rows) cell=Yes ;;
    retired_pages.pending:*) cell='[N/A]' ;;
    remapped_rows.*:*) ((instances >= 0)) && cell='[N/A]' || cell=No ;;
    gpu_recovery_action:reboot) cell=Reboot ;;
    gpu_recovery_action:*) cell=None ;;
    fabric.state:joining) cell='In Progress' ;;
    fabric.state:unjoined) cell='Not Started' ;;
    fabric.status:joining | fabric.status:unjoined) cell=N/A ;;
    fabric.status:refused) cell=Timeout ;;
    fabric.state:*) [[ $model == t400 ]] && cell=N/A || cell=Completed ;;
    fabric.status:*) [[ $model == t400 ]] && cell=N/A || cell=Success ;;
    reset_status.reset_required:*) cell=No && [[ $driver == old ]] || return 1 ;;
    *) return 1 ;;
  esac
  [[ $1 != memory.* ]] || ((used >= 0)) || cell='[Insufficient Permissions]'
  [[ $1:$model != memory.*:gb10 ]] || cell='[N/A]'
}

fields=()
[[ $1 != --query-* ]] || IFS=, read -ra fields <<<"${1#*=}"
index=0 used=0 instances=-1 health='' holder='' model='' name='' total=0
for field in "${fields[@]}"; do
  case $driver:${1%%=*}:$field in
    old:--query-gpu:fabric.* | old:--query-gpu:gpu_recovery_action | old:--query-gpu:remapped_rows.*) ;;
    *) cell "$field" && continue ;;
  esac
  printf 'Field "%s" is not a valid field to query.\n\n' "$field" && exit 2
done

# memory TOTAL USED
memory() {
  local total="$1 MiB" taken="$2 MiB"
  ((used >= 0)) || total='Insufficient Permissions' taken=$total
  printf '\t\t<fb_memory_usage>\n\t\t\t<total>%s</total>\n\t\t\t<used>%s</used>\n\t\t</fb_memory_usage>\n' "$total" "$taken"
}

[[ $1 != -q ]] || printf '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>\n'
for index in "${!cards[@]}"; do
  read -r used instances health holder model <<<"${cards[index]}"
  [[ $holder != 0 ]] || holder=
  if [[ -n $holder ]] && ! grep -qs . "/proc/$holder/cmdline"; then used=0 holder=; fi
  case $model in
    t400) name='NVIDIA T400 4GB' total=4096 ;;
    gb10) name='NVIDIA GB10' ;;
    gh200) name='NVIDIA GH200 480GB' total=97871 ;;
    *) name='Test GPU' total=8192 ;;
  esac
  if [[ $health == lost ]]; then
    echo "Unable to determine the device handle for GPU0000:0$index:00.0: Unknown Error"
  elif [[ $health == forbidden || $1 == --query-compute-apps* && -z $holder ]]; then
    continue
  elif [[ $1 == -L ]]; then
    echo "GPU $index: $name (UUID: GPU-${index}a)"
    for ((slot = 0; slot < instances; slot++)); do
      echo "  MIG 1g.1gb      Device  $slot: (UUID: MIG-$index-$slot)"
    done
  elif [[ $1 == -q ]]; then
    printf '\t<gpu id="00000000:0%s:00.0">\n\t\t<mig_devices>\n' "$index"
    ((instances > 0)) || echo None
    for ((slot = 0; slot < instances; slot++)); do
      echo "<mig_device><index>$slot</index>$(memory 1024 $((slot ? 0 : used)))</mig_device>"
    done
    printf '\t\t</mig_devices>\n\t\t<uuid>GPU-%sa</uuid>\n%s\n\t</gpu>\n' "$index" "$(memory "$total" "$used")"
  else
    row=
    for field in "${fields[@]}"; do
      cell "$field"
      row+=", $cell"
    done
    echo "${row#, }"
  fi
done
[[ $1 != -q ]] || echo '</nvidia_smi_log>'
[[ $driver != inforom ]] || { echo "WARNING: infoROM is corrupted at gpu 0000:01:00.0" && exit 14; }
