#!/bin/sh
# Rolls out one change of Slurm's files. gresgen wrote it. Run it with sh on the primary controller.
# If it stops, run it again to go on, or with the argument "back" to put the old files into effect.
set -eu

# Settings. Edit them here, or give them in the environment.
# PDSH must print each line after the whole name of its host, and give a hung host up.
# Its limit must outlast the 90 seconds after which systemd kills a slurmd that does not stop.
PDSH=${PDSH:-pdsh -K -u 120}
SLURMD_UNIT=${SLURMD_UNIT:-slurmd}
SLURMCTLD_UNIT=${SLURMCTLD_UNIT:-slurmctld}
# More options for the test jobs, such as --account=admin.
SRUN_OPTIONS=${SRUN_OPTIONS:-}
# Nodes to leave out. They get no files, no restart and no test.
SKIP_NODES=${SKIP_NODES:-}
# Other hosts that keep a copy of the files, such as login nodes.
OTHER_HOSTS=${OTHER_HOSTS:-}
# How long a daemon may take to come back.
WAIT_SECONDS=${WAIT_SECONDS:-120}
# Where this script notes how far it has got.
STATE_DIR=${STATE_DIR:-$0.gresgen-665cbece}

SLURM_CONF='/etc/slurm/slurm.conf'
reservation=gresgen-665cbece
held_nodes='n[1-2]'
restarted_nodes='n[1-2]'
nodes_with_copies='n[1-3]'
own_gres_conf=''
backup_controllers=''
association_limits=GrpTRES,GrpTRESMins,GrpTRESRunMins,MaxTRES,MaxTRESMins,MaxTRESPerNode
qos_limits=GrpTRES,GrpTRESMins,GrpTRESRunMins,MaxTRES,MaxTRESMins,MaxTRESPerNode,MaxTRESPerUser,MaxTRESPerAccount,MinTRES

# shellcheck disable=SC2016 # Some commands are for other hosts.
go_forward() {
	step 'look at the cluster and at each copy of the files' look_first 'n[1-2]'
	step 'create the links, now and at each boot' create_links 'n[1-2]'
	step 'keep new jobs off the nodes' hold 'n[1-2]'
	step 'wait for their jobs to end' wait_for_jobs
	step 'put the files in place' install_files
	step 'stop slurmd' stop_slurmd 'n[1-2]'
	step 'restart the controller' restart_controller
	step 'start slurmd' start_slurmd 'n[1-2]'
	step 'wait for the nodes to register' wait_for_nodes
	step 'end the drains that Slurm set for wrong GRES' return_to_service 'n[1-2]'
	step 'prove that jobs get the right GPUs' verify_nodes 'n[1-2]'
	step 'give the nodes back' release
}

# shellcheck disable=SC2016
go_back() {
	step 'look at the cluster and at each copy of the files' look_first 'n[1-2]'
	step 'keep new jobs off the nodes' hold 'n[1-2]'
	step 'wait for their jobs to end' wait_for_jobs
	step 'stop slurmd' stop_slurmd 'n[1-2]'
	step 'put the files in place' install_files
	step 'restart the controller' restart_controller
	step 'start slurmd' start_slurmd 'n[1-2]'
	step 'wait for the nodes to register' wait_for_nodes
	step 'end the drains that Slurm set for wrong GRES' return_to_service 'n[1-2]'
	step 'prove that jobs get the right GPUs' verify_nodes 'n[1-2]'
	step 'give the nodes back' release
}

follow_renames() {
	wait_for_limits
}

# The nodes whose hosts have other names.
host_names() {
	:
}

the_change() {
	changes '/etc/slurm/gres.conf' gres \
		72cabd5defc3c88f25a3c8590985587f979e300f4640002835de371ba8149ba0 \
		580e4cb94ceb6585301fb2bfcfa2cac8aa6d0bfa504de5aaf2c1986fef1b1db2 <<'END OF PATCH'
--- old
+++ new
@@ -1 +1,8 @@
 AutoDetect=nvml
+
+# Explicit GPUs, from `gresgen migrate`.
+NodeName=n[1-2] AutoDetect=off
+NodeName=n[1-2] Name=gpu Type=a40 File=/dev/gresgen/gpu0 Cores=0-11 Links=-1,4,0,0 Flags=nvidia_gpu_env # 0000:17:00.0
+NodeName=n[1-2] Name=gpu Type=a40 File=/dev/gresgen/gpu2 Cores=12-23 Links=4,-1,0,0 Flags=nvidia_gpu_env # 0000:ca:00.0
+NodeName=n[1-2] Name=gpu Type=l4 File=/dev/gresgen/gpu1 Cores=0-11 Links=0,0,-1,0 Flags=nvidia_gpu_env # 0000:65:00.0
+NodeName=n[1-2] Name=gpu Type=l4 File=/dev/gresgen/gpu3 Cores=12-23 Links=0,0,0,-1 Flags=nvidia_gpu_env # 0000:e3:00.0
END OF PATCH
}

# All that follows is the same in every script.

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

# The files, here and on other hosts. File number N has its path, its two checksums, its kind and
# its part of the patch in $work/N.*. "from" and "to" are old and new, or the reverse on the way back.

# A file travels in numbered parts, since a command's length is limited. Each function is safe
# to run twice at once, which happens on a host that is listed under two names.
# shellcheck disable=SC2016 # This runs on other hosts too.
file_functions='
sum_of() { if [ -e "$1" ]; then sha256sum <"$1" | cut -c 1-64; else echo missing; fi; }
state_of() {
	case $(sum_of "$1") in
	"$3") echo done ;;
	"$2") echo due ;;
	missing) echo missing ;;
	*) if grep -qiE "^[^#]*NodeName *=" "$1"; then echo other; else echo unnamed; fi ;;
	esac
}
beside() { printf "%s.gresgen-%s-" "$(readlink -f "$1")" "$(uname -n)"; }
begin() { rm -f "$(beside "$1")".*; }
add() { echo "$3" >"$(beside "$1").part$2"; }
finish() {
	stem=$(beside "$1")
	next=$stem.next$$
	[ ! -e "$1" ] || cp -p "$1" "$next"
	cat "$stem".part* | base64 -d | gunzip >"$next"
	[ -e "$1" ] || chmod 644 "$next"
	case $(state_of "$@")/$3 in
	due/missing) rm "$1" ;;
	due/"$(sum_of "$next")") mv "$next" "$(readlink -f "$1")" ;;
	esac
	rm -f "$next" "$stem".part*
	[ "$(state_of "$@")" = done ]
}'
eval "$file_functions"

# changes PATH KIND OLD-CHECKSUM NEW-CHECKSUM takes a file's patch from standard input.
changes() {
	file_numbers="$file_numbers $((last_number += 1))"
	say "$1" >"$work/$last_number.path"
	say "$2" >"$work/$last_number.kind"
	say "$3" >"$work/$last_number.sum-old"
	say "$4" >"$work/$last_number.sum-new"
	cat >"$work/$last_number.patch"
}

open_file() {
	path=$(cat "$work/$1.path")
	kind=$(cat "$work/$1.kind")
	from_sum=$(cat "$work/$1.sum-$from")
	to_sum=$(cat "$work/$1.sum-$to")
}

# prepare_file N makes the text that the file is to have, and reports whether it has that already.
prepare_file() {
	open_file "$1"
	wanted=$work/$1.wanted
	: >"$wanted"
	[ ! -e "$path" ] || cat "$path" >"$wanted"
	case $(state_of "$path" "$from_sum" "$to_sum") in
	done) return 0 ;;
	due) ;;
	*) stop "$path is neither as it was nor as it should become. Undo the other edit, or make a new script." ;;
	esac
	direction=--forward
	[ "$to" = new ] || direction=--reverse
	patch --binary --silent --force "$direction" "$wanted" "$work/$1.patch" || stop "the patch does not fit $path"
	[ "$to_sum" = missing ] || [ "$(sum_of "$wanted")" = "$to_sum" ] || stop "the patch for $path has been altered"
	return 1
}

# compare_copies N puts the hosts whose copy is to be replaced into the set N.due.
compare_copies() {
	open_file "$1"
	if [ "$kind" = gres ]; then
		expand "$own_gres_conf" >"$work/own"
	else
		: >"$work/own"
	fi
	except own <"$work/with-copies" >"$work/compared"
	ask compared "$(as_command state_of "$path" "$from_sum" "$to_sum")" >"$work/answers"
	answering due >"$work/$1.due"
	{
		answering due
		answering "done"
		if [ "$kind" = gres ]; then
			# A file that names no node is the node's own, and a node that does not change needs none.
			answering unnamed
			answering missing | except held
		fi
	} >"$work/understood"
	except understood <"$work/compared" >"$work/failed"
	[ ! -s "$work/failed" ] || stop "$path on $(compress failed) is neither as it was nor as it should become." \
		"Give it the controller's file, or name the node in SKIP_NODES."
}

# install_file N
install_file() {
	open_file "$1"
	gzip <"$work/$1.wanted" | base64 -w 60000 >"$work/parts"
	if [ "$(sum_of "$path")" != "$to_sum" ]; then
		begin "$path"
		cp "$work/parts" "$(beside "$path").part"
		finish "$path" "$from_sum" "$to_sum" || stop "cannot replace $path"
	fi
	# Hosts that share the controller's directory have the file now.
	ask "$1.due" "$(as_command state_of "$path" "$from_sum" "$to_sum")" >"$work/answers"
	answering "done" >"$work/understood"
	except understood <"$work/$1.due" >"$work/receivers"
	cannot="cannot replace $path on"
	run_on receivers "$(as_command begin "$path")" || stop "$cannot $(compress failed)"
	nl -n rz "$work/parts" >"$work/numbered"
	while read -r place part; do
		run_on receivers "$(as_command add "$path" "$place" "$part")" || stop "$cannot $(compress failed)"
	done <"$work/numbered"
	run_on receivers "$(as_command finish "$path" "$from_sum" "$to_sum")" || stop "$cannot $(compress failed)"
}

# The steps. Each can be repeated, so a second run starts from the top.

# look_first HOSTLIST changes nothing. The nodes are those whose slurmd will be restarted.
look_first() {
	# Only an earlier run can have left the controller down, and that run has held the nodes.
	if [ -e "$STATE_DIR/begun" ] && ! controller_answers; then
		controller_is_down=yes
	else
		eventually controller_answers || stop "the controller does not answer"
		theirs=$(scontrol show config | sed -n 's/^SLURM_CONF *= //p')
		[ "$(readlink -f "$theirs")" = "$(readlink -f "$SLURM_CONF")" ] ||
			stop "this script changes $SLURM_CONF, but the controller reads $theirs. Make a new script for that."
		read_nodes || stop "cannot list the nodes"
		nodes_in_state 'POWERED_DOWN|POWERING_DOWN|FUTURE' >"$STATE_DIR/asleep"
		nodes_in_state 'NOT_RESPONDING|DOWN' >"$STATE_DIR/down"
		note_drains
	fi
	find_reachable "$1"
	for number in $file_numbers; do
		compare_copies "$number"
	done
	except skipped <"$work/held" >"$work/chosen"
	run_on chosen 'command -v gresgen' || stop "$(compress failed) must have gresgen, for the test at the end"
	if [ ! -e "$STATE_DIR/begun" ]; then
		# A slurmd that an admin has stopped must not be started for another node's sake.
		choose "$1"
		run_on chosen "systemctl is-active $SLURMD_UNIT" || :
		except held <"$work/failed" >"$STATE_DIR/stopped-before"
	fi
}

# drained_by_slurm prints the nodes whose reason is from Slurm or gresgen's health check, and not from an admin.
drained_by_slurm() { awk '/^[^ ]+ [^ ]+ [^ ]+ (gres\/|(NHC: )?gresgen:|Not responding)/ { print $1 }' "$work/nodes"; }

# Slurm overwrites an admin's reason if the node registers with wrong GRES, so each is noted in a file.
note_drains() {
	mkdir -p "$STATE_DIR/drains"
	drained_by_slurm >"$work/ours"
	nodes_in_state DRAIN | within held >"$work/drained"
	# What goes out of service after the first restart may be this change's fault, and is never excused.
	[ -e "$STATE_DIR/begun" ] || nodes_in_state 'DRAIN|DOWN|FAIL' | except ours >"$STATE_DIR/out-of-service"
	ls "$STATE_DIR/drains" >"$work/noted"
	except drained <"$work/noted" | while read -r node; do rm "$STATE_DIR/drains/$node"; done
	except ours <"$work/drained" | while read -r node; do
		awk -v node="$node" '$1 == node' "$work/nodes" | cut -d ' ' -f 4- | sed 's/ *$//' >"$STATE_DIR/drains/$node"
	done
}

# find_reachable HOSTLIST skips the nodes that are off, and stops at any other that does not answer.
find_reachable() {
	expand "$SKIP_NODES" | cat - "$STATE_DIR/asleep" >"$work/skipped"
	{
		expand "$nodes_with_copies"
		expand "$backup_controllers"
		expand "$OTHER_HOSTS"
	} | sort -u >"$work/copies"
	expand "$1" | sort -u - "$work/copies" >"$work/needed"
	except skipped <"$work/needed" >"$work/chosen"
	run_on chosen true || :
	except held <"$STATE_DIR/down" >"$work/excused"
	within excused <"$work/failed" >>"$work/skipped"
	except excused <"$work/failed" >"$work/unreachable"
	[ ! -s "$work/unreachable" ] ||
		stop "cannot reach $(compress unreachable). To go on without a node, name it in SKIP_NODES."
	except skipped <"$work/copies" >"$work/with-copies"
	within skipped <"$work/needed" >"$work/left-out"
	[ ! -s "$work/left-out" ] ||
		say "left out, and in need of the controller's files and a fresh slurmd before any job: $(compress left-out)"
}

create_links() {
	choose "$1"
	run_on chosen 'gresgen link --create-devices && systemctl enable gresgen-link.service' ||
		stop "cannot create the links on $(compress failed)"
}

is_reserved() {
	scontrol --oneliner show reservations >"$work/reservations" || stop "cannot list the reservations"
	grep -q "^ReservationName=$reservation " "$work/reservations"
}

# hold HOSTLIST makes the reservation hold exactly those of the nodes that the controller knows.
hold() {
	[ "$controller_is_down" = no ] || return 0
	read_nodes || stop "cannot list the nodes"
	expand "$1" >"$work/chosen"
	nodes_in_state '.*' | within chosen >"$work/known"
	if [ ! -s "$work/known" ]; then
		release
	elif is_reserved; then
		scontrol update ReservationName="$reservation" Nodes="$(compress known)" || stop "cannot change the reservation"
	else
		scontrol create reservation ReservationName="$reservation" Nodes="$(compress known)" Users="$(id -un)" \
			StartTime=now Duration=infinite Flags=MAINT,IGNORE_JOBS || stop "cannot create the reservation"
	fi
}

# list_jobs writes when each job on the held nodes ends, and where it runs.
list_jobs() {
	SLURM_TIME_FORMAT=%s squeue --all --noheader --nodelist="$(compress known)" --format='%e %N' \
		--states=CONFIGURING,RUNNING,SUSPENDED,STOPPED,COMPLETING >"$work/jobs" || stop "cannot list the jobs"
}

wait_for_jobs() {
	[ "$controller_is_down" = no ] && [ -s "$work/known" ] || return 0
	list_jobs
	[ ! -s "$work/jobs" ] || say_how_long
	while [ -s "$work/jobs" ]; do
		sleep 2
		list_jobs
	done
	# An admin may have drained a node meanwhile.
	read_nodes || stop "cannot list the nodes"
	note_drains
}

say_how_long() {
	cut -d ' ' -f 2 "$work/jobs" | xargs -r -n 1 scontrol show hostnames | sort -u | within known >"$work/busy"
	last=$(cut -d ' ' -f 1 "$work/jobs" | sort | tail -n 1)
	case $last in
	*[!0-9]*) ends="has no time limit" ;;
	*) ends="ends by $(date -d "@$last" '+%F %R')" ;;
	esac
	say "$(wc -l <"$work/busy") of $(wc -l <"$work/known") nodes wait ($(compress busy)), and the last job $ends."
	if [ "$ends" = "has no time limit" ] || [ "$last" -gt $(($(date +%s) + 3600)) ]; then
		say "If that is too long, press Ctrl-C, go back, and make a script for each batch with --nodes."
	fi
}

install_files() {
	touch "$STATE_DIR/begun"
	for number in $file_numbers; do
		install_file "$number"
	done
}

stop_slurmd() {
	choose "$1"
	touch "$STATE_DIR/begun" "$STATE_DIR/slurmd-stopped"
	run_on chosen "systemctl stop $SLURMD_UNIT" || stop "cannot stop slurmd on $(compress failed)"
}

# A backup controller would take over during the restart, and pass its old types on.
restart_controller() {
	choose "$backup_controllers"
	run_on chosen "systemctl stop $SLURMCTLD_UNIT" || stop "cannot stop slurmctld on $(compress failed)"
	{ systemctl restart "$SLURMCTLD_UNIT" && eventually controller_answers; } ||
		stop "slurmctld has not come back. See its log."
	controller_is_down=no
	run_on chosen "systemctl start $SLURMCTLD_UNIT" || stop "cannot start slurmctld on $(compress failed)"
}

have_registered() {
	read_nodes || return 1
	awk '$3 != "None" { print $1 }' "$work/nodes" >"$work/registered"
	except registered <"$work/started" | except excused >"$work/failed"
	[ ! -s "$work/failed" ]
}

start_slurmd() {
	choose "$1"
	cp "$STATE_DIR/stopped-before" "$work/stopped-before"
	except stopped-before <"$work/chosen" >"$work/started"
	run_on started "systemctl start $SLURMD_UNIT" || stop "slurmd does not start on $(compress failed). See its log."
	rm -f "$STATE_DIR/slurmd-stopped"
}

# Slurm would soon take a node without slurmd for dead, and end its jobs.
start_other_slurmds() {
	cat "$STATE_DIR/stopped-before" "$work/held" >"$work/left-stopped"
	choose "$restarted_nodes"
	except left-stopped <"$work/chosen" >"$work/started"
	run_on started "systemctl start $SLURMD_UNIT" ||
		say "Start slurmd on $(compress failed) at once: its jobs end after SlurmdTimeout."
}

wait_for_nodes() {
	eventually have_registered || stop "slurmd has not come back on $(compress failed). See its log."
}

are_valid() {
	read_nodes || return 1
	! nodes_in_state INVALID_REG | within chosen | grep -q .
}

# forget_types HOSTLIST COMMAND
forget_types() {
	choose "$1"
	run_on chosen "unit=$SLURMD_UNIT; $2" || stop "slurmd does not start again on $(compress failed). See its log."
	# A node that stays invalid is for verify to explain.
	eventually are_valid || :
}

return_to_service() {
	choose "$1"
	read_nodes || stop "cannot list the nodes"
	ls "$STATE_DIR/drains" >"$work/noted"
	drained_by_slurm | within noted | while read -r node; do
		scontrol update NodeName="$node" State=DRAIN Reason="$(cat "$STATE_DIR/drains/$node")"
	done
	nodes_in_state INVALID_REG >"$work/invalid"
	drained_by_slurm | within chosen | except noted | except invalid >"$work/ours"
	# From 26.11 a plain RESUME also resumes a single GPU that was drained.
	case $(scontrol --version) in
	*\ 2[2-5].* | *\ 26.05*) resume=RESUME ;;
	*) resume=RESUME_KEEP_TRES ;;
	esac
	[ -s "$work/ours" ] || return 0
	scontrol update NodeName="$(compress ours)" State=$resume || stop "cannot resume $(compress ours)"
	eventually are_responding || stop "$(compress failed) does not respond"
}

are_responding() {
	read_nodes || return 1
	nodes_in_state NOT_RESPONDING | within ours >"$work/failed"
	[ ! -s "$work/failed" ]
}

verify_nodes() {
	choose "$1"
	read_nodes || stop "cannot list the nodes"
	# An invalid node is drained too, and verify says why.
	nodes_in_state INVALID_REG >"$work/invalid"
	cp "$STATE_DIR/out-of-service" "$work/out-before"
	nodes_in_state 'DRAIN|DOWN|FAIL' | within chosen | within out-before | except invalid >"$work/drained"
	[ ! -s "$work/drained" ] || say "not tested, and still out of service with the same reason: $(compress drained)"
	except drained <"$work/chosen" >"$work/tested"
	if [ -s "$work/tested" ]; then
		# A fenced GPU is a fault to the probe, so its faults are left for verify to judge.
		ask tested 'gresgen probe 2>/dev/null; true' >"$work/inventories"
		# shellcheck disable=SC2086 # The options are several words.
		gresgen verify --slurm-conf "$SLURM_CONF" --inventory "$work/inventories" --nodes "$(compress tested)" \
			-- --reservation="$reservation" $SRUN_OPTIONS >"$work/report" && verified=yes || verified=no
		cat "$work/report"
		[ "$verified" = yes ] || stop "gresgen verify has failed"
		! grep -q '\[not-tested]$' "$work/report" || stop "gresgen verify could not test everything." \
			"Give srun what it needs in SRUN_OPTIONS, or name a node that is not to be tested in SKIP_NODES."
	fi
	touch "$STATE_DIR/verified-$to"
}

release() { ! is_reserved || scontrol delete ReservationName="$reservation" || stop "cannot delete the reservation"; }

# What a renamed type leaves behind outside Slurm's files.

# list_pending OLD NEW
list_pending() {
	fields=JobID:\|,UserName:\|,tres-per-job:\|,tres-per-node:\|,tres-per-socket:\|,tres-per-task:\|
	squeue --all --noheader --states=PENDING --Format="$fields" >"$work/pending" || stop "cannot list the jobs"
	awk -F '|' -v old="$1" -v new="$2" '{
		asked = tolower($0)
		gsub(/[|,=]/, ":", asked)
		if (index(asked, "gpu:" tolower(old) ":"))
			printf "job %s of %s is pending and asks for %s, which becomes %s\n", $1, $2, old, new
	}' "$work/pending"
}

# limit_commands ENTITY COLUMNS KEYS OLD NEW reads rows of some columns, and then one for each key.
limit_commands() {
	awk -F '|' -v entity="$1" -v columns="$2" -v keys="$3" -v old="gres/gpu:$4" -v new="gres/gpu:$5" -v q="'" '
		function quoted(text) {
			gsub(q, q "\"" q "\"" q, text)
			return q text q
		}
		function limit(cell, tres,    items, i) {
			for (i = split(cell, items, ","); i > 0; i--)
				if (index(tolower(items[i]), tolower(tres) "=") == 1) return substr(items[i], length(tres) + 2)
			return ""
		}
		function owner() {
			if (entity == "qos") return "qos where " quoted("Name=" $1)
			where = " where " quoted("Cluster=" $1) " " quoted("Account=" $2)
			return $3 == "" ? "account" where : "user" where " " quoted("Name=" $3) " " quoted("Partition=" $4)
		}
		{
			for (k = split(keys, key, ","); k > 0; k--) {
				value = limit($(columns + k), old)
				if (value != "" && limit($(columns + k), new) == "")
					print "sacctmgr --immediate modify " owner() " set " quoted(key[k] "=" new "=" value)
			}
		}'
}

# follow_limits OLD NEW
follow_limits() {
	scontrol show config >"$work/config" || stop "the controller does not answer"
	grep -q '^AccountingStorageType *=.*slurmdbd' "$work/config" || return 0
	cluster=$(sed -n 's/^ClusterName *= //p' "$work/config")
	{
		sacctmgr --noheader --parsable2 show associations Cluster="$cluster" WOPLimits \
			Format="Cluster,Account,User,Partition,$association_limits" >"$work/associations" &&
			sacctmgr --noheader --parsable2 show qos Format="Name,$qos_limits" >"$work/qos"
	} || stop "cannot read the limits"
	limit_commands association 4 "$association_limits" "$1" "$2" <"$work/associations" >>"$work/commands"
	limit_commands qos 1 "$qos_limits" "$1" "$2" <"$work/qos" >>"$work/commands"
}

wait_for_limits() {
	[ -s "$work/commands" ] || return 0
	cat "$work/commands"
	stop "some limits name an old type, and no longer apply. Run the commands above."
}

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
