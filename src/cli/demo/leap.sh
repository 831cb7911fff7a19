#!/bin/sh
# Says whether the year in $1 is a leap year.
year=$1
if [ $((year % 4)) = 0 ]; then
  echo yes
else
  echo no
fi
