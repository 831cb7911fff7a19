#!/bin/sh
status=0
for known in 2023=no 2024=yes 1900=no 2000=yes; do
  year=${known%=*} wanted=${known#*=}
  got=$(sh leap.sh "$year")
  if [ "$got" = "$wanted" ]; then
    echo "ok    $year"
  else
    echo "FAIL  $year: expected $wanted, got $got"
    status=1
  fi
done
exit $status
