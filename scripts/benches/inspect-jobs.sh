# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"
# shellcheck source=scripts/lib/sshd.sh
source scripts/lib/sshd.sh
start_sshd

mkdir -p jobs/job{1..5} large/job small/job
for job in jobs/*; do
  seq 2000 | tee "$job/run.out" >"$job/run.err"
  echo '{"status": "ok"}' >"$job/result.json"
done

# The peer: one call for each question.
cat >questions <<'QUESTIONS'
ask() { ssh -n -F config host "cd $PWD/jobs; $*"; }
for job in $(ask 'ls -t | head -5'); do
  for question in 'ls -la' 'tail -20 run.out' 'tail -20 run.err' 'cat result.json' 'find . -name pyvenv.cfg -o -name "*.pkl"'; do
    ask "cd $job; $question"
  done
done
QUESTIONS
guard="inspect-jobs --ssh-config config host:$work"
compare 3 1 "$guard/jobs" 'bash -e questions'
judge "5 jobs, against a call for each question (ms)" 'peer / ours' x '>=' 10

truncate --size 5G large/job/run.log
seq 20000 | tee small/job/run.log >>large/job/run.log
compare 7 2 "$guard/large" "$guard/small"
judge "a 5 GB log, against one of 100 kB (ms)" 'ours / peer' x '<=' 1.1
