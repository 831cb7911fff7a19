# shellcheck shell=bash
# Where the other scripts look for the programs that longhaul needs.

# conda-forge's builds go here when the system's package manager cannot be used.
if [ "$(id -u)" = 0 ]; then
  tools=/opt/longhaul/tools
else
  tools=${XDG_DATA_HOME:-$HOME/.local/share}/longhaul/tools
fi
pooler=${tools%/*}/pgbouncer
export PATH="$pooler/bin:$PATH:$tools/bin"

# Prints the folder of a Postgres server of version 15 to 18.
postgres_bin() {
  local initdb candidates=(/usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb "$tools/bin/initdb")
  while read -r initdb; do candidates+=("$initdb"); done < <(type -ap initdb)
  # As in longhaul itself, a folder that is named is the only one tried.
  [ -z "${LONGHAUL_PG_BIN:-}" ] || candidates=("$LONGHAUL_PG_BIN/initdb")
  for initdb in "${candidates[@]}"; do
    if [ -x "$initdb" ] && "$initdb" --version | grep -qE '\) 1[5-8]'; then
      dirname "$(realpath "$initdb")"
      return
    fi
  done
  return 1
}
