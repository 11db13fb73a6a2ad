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
