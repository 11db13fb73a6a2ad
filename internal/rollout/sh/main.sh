# step TITLE COMMAND... leaves the restarts out once the nodes have been verified.
step() {
	step_number=$((step_number + 1))
	title=$1
	shift
	if [ -e "$STATE_DIR/verified-$to" ]; then
		case $1 in
		follow_renames | release) ;;
		*) return 0 ;;
		esac
	fi
	say "$step_number. $title"
	"$@"
}

say_state() {
	if [ ! -e "$STATE_DIR/begun" ]; then
		say "This script has changed no file, and restarted nothing."
	else
		for number in $file_numbers; do
			case $(sum_of "$(cat "$work/$number.path")") in
			"$(cat "$work/$number.sum-old")") text="the old text" ;;
			"$(cat "$work/$number.sum-new")") text="the new text" ;;
			*) text="another text" ;;
			esac
			say "On the controller, $(cat "$work/$number.path") has $text."
		done
	fi
	if [ -e "$STATE_DIR/slurmd-stopped" ] && [ -e "$work/skipped" ]; then
		start_other_slurmds
		say "slurmd is stopped on some or all of ${held_nodes:-no node}."
	fi
	if ! controller_answers; then
		say "slurmctld does not answer."
	elif (is_reserved); then
		say "The nodes get no new jobs. To give them back as they are: scontrol delete ReservationName=$reservation"
	fi
	say "To go on, run this script again. To go back, run it with the argument: back"
}

leave() {
	status=$?
	trap - EXIT
	[ $status = 0 ] || say_state >&2
	rm -rf "$work"
	exit $status
}

main() {
	case $* in
	'') from=old to=new ;;
	back) from=new to=old ;;
	*) stop "the only argument is: back" ;;
	esac
	export SLURM_CONF LC_ALL=C
	# An admin's own settings would hide jobs from squeue.
	unset SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_USERS
	mkdir -p "$STATE_DIR"
	work=$(mktemp -d)
	file_numbers=''
	last_number=0
	step_number=0
	controller_is_down=no
	trap leave EXIT
	trap 'stop interrupted' HUP INT TERM
	the_change
	host_names >"$work/hosts"
	expand "$held_nodes" >"$work/held"
	is_installed=yes
	for number in $file_numbers; do
		prepare_file "$number" || is_installed=no
	done
	# The daemons may have the other files even if something else has put these back.
	[ ! -e "$STATE_DIR/finished-$from" ] || touch "$STATE_DIR/other-in-effect"
	rm -f "$STATE_DIR/verified-$from" "$STATE_DIR/finished-$from"
	[ $is_installed = yes ] || rm -f "$STATE_DIR/verified-$to" "$STATE_DIR/finished-$to"

	if [ -e "$STATE_DIR/finished-$to" ]; then
		say "This has been done already."
		return
	elif [ $to = new ]; then
		go_forward
	elif [ $is_installed = yes ] && [ ! -e "$STATE_DIR/begun" ] && [ ! -e "$STATE_DIR/other-in-effect" ]; then
		release
	else
		go_back
	fi
	rm -f "$STATE_DIR/begun" "$STATE_DIR/other-in-effect"
	touch "$STATE_DIR/finished-$to"
	say "Done: the cluster runs with the $to files."
}

main "$@"
