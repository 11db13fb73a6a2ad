# Messages, and sets of nodes. A set is a file in $work, with one name on each line.

say() { printf '%s\n' "$*"; }

stop() {
	printf '\nstopped: %s\n' "$*" >&2
	exit 1
}

# expand HOSTLIST
expand() { [ -z "$1" ] || scontrol show hostnames "$1"; }

# compress SET
compress() { [ ! -s "$work/$1" ] || scontrol show hostlistsorted "$work/$1"; }

# Filters that keep the names that are, or are not, in a set.
within() { grep -Fxf "$work/$1" || :; }
except() { grep -Fvxf "$work/$1" || :; }

# choose HOSTLIST puts its nodes into the set "chosen", but for those that are skipped.
choose() { expand "$1" | except skipped >"$work/chosen"; }

# translate FROM TO turns node names (1) into host names (2), or back.
translate() {
	awk -v from="$1" -v to="$2" 'FILENAME != "-" { other[$from] = $to; next }
		{ print ($0 in other) ? other[$0] : $0 }' "$work/hosts" -
}

# ask SET COMMAND runs a command on the nodes, and prints each line of its output after the host's name.
ask() {
	translate 1 2 <"$work/$1" >"$work/asked"
	[ -s "$work/asked" ] || return 0
	$PDSH -w "$(compress asked)" "$2" </dev/null || :
}

# answering WORD prints the nodes that gave a word as their answer in the file "answers".
answering() { sed -n "s/: $1\$//p" "$work/answers" | translate 2 1; }

# run_on SET COMMAND fails if the command does on any node. Those nodes are then the set "failed".
run_on() {
	ask "$1" "$2 && echo gresgen-ok; true" >"$work/answers"
	answering gresgen-ok >"$work/succeeded"
	except succeeded <"$work/$1" >"$work/failed"
	[ ! -s "$work/failed" ]
}

# as_command FUNCTION FILE ARGUMENT... prints a command that calls one of file_functions on a node.
# It is encoded, since pdsh and the node's shell would both find something to expand in a file name.
as_command() {
	encoded=$(printf '%s\0' "$file_functions; \"\$@\"" sh "$@" | base64 -w 0)
	say "echo $encoded | base64 -d | xargs -0 sh -c"
}

# eventually COMMAND... tries until it succeeds, or WAIT_SECONDS have passed.
eventually() {
	deadline=$(($(date +%s) + WAIT_SECONDS))
	until "$@"; do
		[ "$(date +%s)" -lt "$deadline" ] || return 1
		sleep 0.3
	done
}

controller_answers() { scontrol ping 2>/dev/null | grep -q 'primary.* UP'; }

# read_nodes writes the file "nodes", with the name, state, start time and reason of each node.
read_nodes() {
	scontrol --all --future --oneliner show nodes >"$work/shown" || return 1
	awk 'function value(key) {
			return match($0, " " key "=[^ ]*") ? substr($0, RSTART + length(key) + 2, RLENGTH - length(key) - 2) : ""
		}
		{
			reason = match($0, / Reason=.*/) ? substr($0, RSTART + 8) : ""
			sub(/ \[[^] ]+@[^] ]+\].*/, "", reason)
			print substr($1, 10), value("State"), value("SlurmdStartTime"), reason
		}' "$work/shown" >"$work/nodes"
}

# nodes_in_state PATTERN matches a state or one of its flags, as a whole word.
nodes_in_state() { awk -v pattern="(^|[+])($1)[*]?([+]|\$)" '$2 ~ pattern { print $1 }' "$work/nodes"; }
