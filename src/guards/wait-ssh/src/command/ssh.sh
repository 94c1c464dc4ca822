# shellcheck shell=sh disable=SC2154
# Stands for ssh on the command's PATH. The line above it sets the task's folder, the real ssh, the
# settings, and the options that pin host keys.

if [ -n "$pinning" ]; then
  # The first value of an option wins, so these outrank the command's own.
  # shellcheck disable=SC2086
  set -- $pinning "$@"
  # But the last -S and -F win. A shared connection checks no key, and a jump host gets only -F.
  shown=$("$real" -G -F "$settings" "$@" </dev/null 2>/dev/null)
  case $shown in
    *"
controlpath "*) unchecked='-S' ;;
    *"sendenv CI_GUARDS_SETTINGS"*) unchecked= ;;
    *"
proxyjump "*) unchecked='-F with a jump host; use --ssh-config' ;;
    *) unchecked= ;;
  esac
  if [ -n "$unchecked" ]; then
    echo "wait-ssh: CI_GUARDS_SSH_KNOWN_HOSTS cannot be enforced for ssh $unchecked" >&2
    exit 255
  fi
fi

# An ssh that a ProxyCommand starts is part of the outer one's login.
[ -z "${CI_GUARDS_SSH_LOGINS-}" ] || exec "$real" -F "$settings" "$@"

# ssh's stderr and exit status are also the remote command's, so they cannot show whether it
# connected. But it runs a LocalCommand only once it has logged in. That goes through $SHELL, which
# may be nologin, or print into rsync's stream.
case ${SHELL-} in */bash) ;; *) SHELL=/bin/sh ;; esac
export CI_GUARDS_SSH_LOGINS="$folder/logins" SHELL
echo "started $$" >>"$CI_GUARDS_SSH_LOGINS"
exec "$real" -F "$settings" -o PermitLocalCommand=yes \
  -o "LocalCommand=echo made $$ >>\"\$CI_GUARDS_SSH_LOGINS\"" "$@"
