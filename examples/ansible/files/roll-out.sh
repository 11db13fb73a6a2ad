#!/bin/sh
# For fleet.yml. Usage: roll-out.sh SCRIPT FLAG...
# Does what `gresgen sync --write FLAG...` does, but through a script that rolls the change out.
script=$1
shift
# The script of another node has stopped, and must be finished first.
[ ! -e "$script" ] || exit 5
inventories=$(mktemp)
trap 'rm -f "$inventories"' EXIT
cat >"$inventories"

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
sh "$script" >&2 && rm -r "$script" "$script".*/ || exit 5
