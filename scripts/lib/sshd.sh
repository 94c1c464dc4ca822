# shellcheck shell=bash
# Sourced after bench.sh: moves to the scratch folder, with settings for an sshd on port 2201.
# Logins get that folder as their home, so that no slow .bashrc flatters the ratios.
sshd=$PWD/.tools/openssh/bin/sshd
# shellcheck disable=SC2154
cd "$work" || exit
for key in key host; do ssh-keygen -q -t ed25519 -N '' -f "$key"; done
printf '%s\n' 'ListenAddress 127.0.0.1:2201' "HostKey $work/host" "AuthorizedKeysFile $work/key.pub" \
  "PidFile $work/pid" 'StrictModes no' "SetEnv HOME=$work" >sshd_config
printf '%s\n' 'HostName 127.0.0.1' 'Port 2201' "IdentityFile $work/key" "UserKnownHostsFile $work/known" >config
echo "[127.0.0.1]:2201 $(<host.pub)" >known

start_sshd() { "$sshd" -f "$work/sshd_config"; }
