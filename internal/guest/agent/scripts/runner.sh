# shellcheck shell=bash
# bash reads this file, as BASH_ENV, before it opens its script. Holding it here
# until there is a job leaves the code to run just as `bash main.sh` would run it.
unset BASH_ENV
echo ready >&4
IFS= read -r -d '' _ <&3
while IFS= read -r -d '' cofferdam_variable <&3 && [[ -n $cofferdam_variable ]]; do
	export "${cofferdam_variable?}"
done
unset cofferdam_variable
exec 3<&- 4>&-

# Every clone of the snapshot has the same seed until now. SRANDOM asks the kernel.
RANDOM=$SRANDOM
SECONDS=0
