# shellcheck shell=bash
# A stand-in for nvidia-smi, written from its manual. gpu_host.rs describes the file that it reads.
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

for index in "${!cards[@]}"; do
  read -r used instances <<<"${cards[index]}"
  if [[ $1 == -L ]]; then
    echo "GPU $index: Test GPU (UUID: GPU-${index}a)"
    for ((slot = 0; slot < instances; slot++)); do
      echo "  MIG 1g.5gb      Device  $slot: (UUID: MIG-$index-$slot)"
    done
  else
    memory="8192, $used" mig=Enabled
    ((used >= 0)) || memory='[Insufficient Permissions], [Insufficient Permissions]'
    ((instances >= 0)) || mig='[N/A]'
    echo "$index, GPU-${index}a, Test GPU, $memory, $mig"
  fi
done
