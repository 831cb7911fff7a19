#!/usr/bin/env bash
# An agent that a test speaks for, over the port in $PORT. A line that starts with `!` is run instead of said.
exec 3<>"/dev/tcp/127.0.0.1/$PORT"
cat <&0 >&3 &
while IFS= read -r line <&3; do
  case $line in
    '!'*) eval "${line#!}" ;;
    *) printf '%s\n' "$line" ;;
  esac
done
