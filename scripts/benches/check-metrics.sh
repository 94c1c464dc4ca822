# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"
cd "$work" || exit

# results COUNT: that many metrics as Google Benchmark's JSON, as CSV, and as the values of a log.
results() {
  awk -v count="$1" 'BEGIN {
    json = count ".json"; csv = count ".csv"; lines = count ".log"
    print "{\"context\": {\"num_cpus\": 8}, \"benchmarks\": [" >json
    print "name,time (ms)" >csv
    for (n = 1; n <= count; n++) {
      time = 100 + n % 977 / 7
      printf "{\"name\": \"gemm/%d\", \"run_name\": \"gemm/%d\", \"run_type\": \"iteration\", \"threads\": 1, ", n, n >json
      printf "\"iterations\": 1000, \"real_time\": %f, \"cpu_time\": %f, \"time_unit\": \"ns\"}%s\n", time, time, (n < count ? "," : "]}") >json
      printf "gemm/%d,%f\n", n, time >csv
      printf "step %d loss: %f\n", n, time >lines
    }
  }'
  cp "$1.json" "main-$1.json"
  cp "$1.csv" "main-$1.csv"
}
results 10000
results 100000

for form in json csv log; do
  flags="--lower=* --baseline=main-COUNT.$form"
  [[ $form != log ]] || flags='--from-log=loss=loss:.([0-9.]+) --expect=median(loss)<999'
  line="check-metrics COUNT.$form $flags"
  compare 3 3 "${line//COUNT/100000}" "${line//COUNT/10000}" --warmup 1
  judge "100,000 metrics, $form (ms)" 'ours' ms '<=' 1000
  judge "ten times the metrics, $form (ms)" 'ours / peer' x '<=' 13
  read -ra words <<<"$line"
  ours=$(peak_mib "${words[@]//COUNT/100000}") peer=$(peak_mib "${words[@]//COUNT/10000}")
  judge "100,000 metrics, $form (MiB)" 'ours' MiB '<=' 100
done
