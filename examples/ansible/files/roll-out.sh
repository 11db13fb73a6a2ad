#!/bin/sh
# For fleet.yml. Usage: roll-out.sh SCRIPT FLAG...
# Does what `gresgen sync --write FLAG...` does, but through a script that rolls the change out.
script=$1
shift
inventories=$(mktemp)
trap 'rm -f "$inventories"' EXIT
cat >"$inventories"

# A script is kept until it has finished. It exits 4 if it has left busy nodes for later.
roll_out() {
	report=$(sh "$script" 2>&1)
	status=$?
	printf '%s\n' "$report" >&2
	case $status in
	0) rm "$script" ;;
	4)
		echo "deferred: some nodes have jobs, and a later run will change them"
		exit 1
		;;
	*)
		# Only this script can give back the nodes that it has taken. Without any, the next run makes a new one.
		case $report in
		*"stay reserved"* | *"reservations stay"* | *": failed: "*) ;;
		*) rm "$script" ;;
		esac
		exit 5
		;;
	esac
}

if [ -e "$script" ]; then
	roll_out
	echo "an earlier roll-out is finished"
fi

# A script accepts a changed Gres=, but nobody reads this one. So it needs --force as --write does.
case " $* " in
*" --force "*) ;;
*)
	if gresgen sync "$@" <"$inventories" 2>&1 >/dev/null | grep -- 'add --write --force' >&2; then
		exit 4
	fi
	;;
esac
gresgen sync "$@" --script "$script" <"$inventories"
status=$?
[ $status = 1 ] || exit $status
roll_out
