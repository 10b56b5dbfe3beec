# shellcheck shell=bash
# Runs a session's calls in one shell.
#
# A shell cannot be talked out of exiting, whether for `exit`, `set -e` or an
# unset variable. So on its way out it writes down its state and executes a new
# shell, which reads that and goes on: the process and its children stay the same.
# The code may define functions named as builtins are, hence `builtin`.

cofferdam_state=/dev/shm/.cofferdam-shell

# cofferdam_save prints the commands that bring the state back, and unsets it.
cofferdam_save() {
	builtin printf 'builtin cd -- %q\n' "$PWD"
	builtin umask -p
	builtin shopt -p
	builtin shopt -u localvar_unset
	builtin declare -f
	builtin alias -p
	builtin compgen -v >|"$cofferdam_state.names"
	builtin mapfile -t cofferdam_names <"$cofferdam_state.names"
	for cofferdam_name in "${cofferdam_names[@]}"; do
		case $cofferdam_name in
		BASH | BASH_* | BASHOPTS | BASHPID | DIRSTACK | EPOCHREALTIME | EPOCHSECONDS | EUID | FUNCNAME | GROUPS) continue ;;
		HISTCMD | LINENO | PIPESTATUS | PPID | PWD | RANDOM | SHELLOPTS | SRANDOM | UID | _) continue ;;
		cofferdam_name | cofferdam_names | cofferdam_state) continue ;;
		esac
		# The exit may come from a function. Each unset uncovers the variable that a
		# local one hid, so the last to be declared is the global one.
		builtin declare -g "$cofferdam_name"
		while builtin declare -p "$cofferdam_name" >/dev/null; do
			builtin printf 'builtin unset -n %s; builtin unset -v %s\n' "$cofferdam_name" "$cofferdam_name"
			builtin declare -p "$cofferdam_name"
			if [[ -R $cofferdam_name ]]; then
				builtin unset -n "$cofferdam_name"
			else
				builtin unset -v "$cofferdam_name"
			fi || builtin break
		done
	done
}

cofferdam_exiting() {
	builtin trap : INT
	builtin trap - ERR DEBUG RETURN
	builtin echo ending >&"$cofferdam_to_agent"
	if [[ -n $cofferdam_at_exit ]]; then
		# In a subshell, since it may exit too.
		(
			cofferdam_return "$cofferdam_status"
			builtin eval "$cofferdam_at_exit"
			builtin exit "$cofferdam_status"
		)
		cofferdam_status=$?
	fi
	cofferdam_save >|"$cofferdam_state" 2>/dev/null
	builtin exec -c "$BASH" /run/cofferdam/session.sh resume
}

cofferdam_return() { builtin return "$1"; }

# The trap on EXIT is ours, so the code's is kept aside and run when its call ends.
# shellcheck disable=SC2064 # the actions are the code's, and passed on as they are
trap() {
	{ builtin local - && builtin set +eux; } 2>/dev/null
	if [[ $BASHPID != "$$" || $1 == -[lp] ]]; then
		builtin trap "$@"
		builtin return
	fi
	[[ $1 != -- ]] || builtin shift
	(($# != 1)) || builtin set -- - "$1"
	builtin local cofferdam_signal
	for cofferdam_signal in "${@:2}"; do
		case ${cofferdam_signal^^}:$1 in
		EXIT:- | 0:-) cofferdam_at_exit= ;;
		EXIT:* | 0:*) cofferdam_at_exit=$1 ;;
		# Returning from here would bring the old one back, or set off the new one.
		ERR:-) builtin trap '' ERR ;;
		RETURN:-) builtin trap - RETURN ;;
		RETURN:*) builtin trap "[[ \${FUNCNAME-} == trap ]] || builtin eval ${1@Q}" RETURN ;;
		*) builtin trap -- "$1" "$cofferdam_signal" || builtin return ;;
		esac
	done
}

cofferdam_begin() {
	while IFS= builtin read -r -d '' -u "$cofferdam_jobs" cofferdam_variable && [[ -n $cofferdam_variable ]]; do
		if [[ $cofferdam_variable == *=* ]]; then
			builtin export "${cofferdam_variable?}"
		else
			builtin unset -v "$cofferdam_variable"
		fi
	done
	cofferdam_at_exit='' cofferdam_file=/run/code/main.sh
	[[ $cofferdam_job != *copied* ]] || cofferdam_file=/work/.main.sh
	BASH_ARGV0=$cofferdam_file
	builtin hash -r
	# shellcheck disable=SC2016 # it is expanded when the trap runs
	builtin trap '{ cofferdam_status=$?; builtin set +aefuxvCET; } 2>/dev/null; cofferdam_exiting' EXIT
	builtin trap 'builtin exit 130' INT
}

cofferdam_await() {
	builtin trap : INT
	# This also ends a `tee` that the code put in the way.
	command exec <&"$cofferdam_stdin" >&"$cofferdam_stdout" 2>&"$cofferdam_stderr"
	builtin echo "$cofferdam_status" >&"$cofferdam_to_agent"
	IFS= builtin read -r -d '' -u "$cofferdam_jobs" cofferdam_job || builtin kill -KILL $$
}

if [[ ${1-} == resume ]]; then
	builtin trap : INT
	# shellcheck source=/dev/null
	builtin source "$cofferdam_state" 2>/dev/null
	builtin : >|"$cofferdam_state"
	cofferdam_await
else
	# Scripts use the low descriptors for themselves.
	exec {cofferdam_stdin}<&0 {cofferdam_stdout}>&1 {cofferdam_stderr}>&2 {cofferdam_jobs}<&3 {cofferdam_to_agent}>&4 3<&- 4>&-
fi

# The code is read here, not in a function, where its declarations would be local.
while builtin set --; do
	cofferdam_begin
	# shellcheck source=/dev/null
	builtin source "$cofferdam_file"
	{
		cofferdam_status=$?
		builtin set +aefuxvCET +o pipefail
		builtin trap - ERR DEBUG RETURN
	} 2>/dev/null
	if [[ -n $cofferdam_at_exit ]]; then
		cofferdam_variable=$cofferdam_at_exit cofferdam_at_exit=
		cofferdam_return "$cofferdam_status"
		builtin eval "$cofferdam_variable"
	fi
	cofferdam_await
done
