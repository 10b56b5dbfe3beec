# shellcheck shell=bash
# bash reads this file, as BASH_ENV, before it opens its script. Holding it here
# until there is a job leaves the code to run just as `bash main.sh` would run it.
unset BASH_ENV
echo ready >&4
IFS= read -r -d '' cofferdam_job <&3

# Every clone of the snapshot has the same seed until now. SRANDOM asks the kernel.
RANDOM=$SRANDOM
SECONDS=0

if [[ $cofferdam_job == session* ]]; then
	# shellcheck source=/dev/null
	source /run/cofferdam/session.sh
fi
while IFS= read -r -d '' cofferdam_variable <&3 && [[ -n $cofferdam_variable ]]; do
	export "${cofferdam_variable?}"
done
exec 3<&- 4>&-
if [[ $cofferdam_job == *copied* ]]; then
	unset cofferdam_job cofferdam_variable
	BASH_ARGV0=/work/.main.sh
	# shellcheck source=/dev/null
	source /work/.main.sh
	exit
fi
unset cofferdam_job cofferdam_variable
