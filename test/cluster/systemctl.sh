#!/bin/sh
# Stands in for systemd's systemctl, for Slurm's daemons and gresgen's units.
# A daemon keeps the state that it has saved. Each call is logged.
action=$1
for unit; do :; done
unit=${unit%.service}
if [ "$unit" = gresgen-rollout ]; then
	echo "Failed to enable unit: Unit gresgen-rollout.service does not exist" >&2
	exit 1
fi
case $action in
is-* | show) ;;
*) echo "$action $unit" >>/mnt/systemctl.log ;;
esac
mkdir -p /run/test/state /run/test/spool
pid_file=/run/test/$unit.pid

signal() { kill -s "$1" "$(cat "$pid_file")"; }

is_running() { [ -e "$pid_file" ] && signal 0 2>/dev/null; }

# Like systemd, this kills a daemon that outlasts SIGTERM, and then succeeds. A slurmd of 24.11.5
# needs that now and then. systemd waits 90 seconds; 30 leave a busy slurmctld time to save its state.
stop() {
	rm -f "/run/test/$unit.wanted"
	deadline=$(($(date +%s) + 30))
	! is_running || signal TERM
	while is_running; do
		[ "$(date +%s)" -lt "$deadline" ] || signal KILL
		sleep 0.05
	done
}

check() { SLURMD_OPTIONS=$(cat /mnt/slurmd.options 2>/dev/null) gresgen check --fetch >>/mnt/units.log 2>&1; }

start() {
	! is_running || return 0
	options=$(cat "/mnt/$unit.options" 2>/dev/null)
	if [ "$unit" = gresgen-check ]; then
		check
		return
	elif [ "$unit" = slurmd ]; then
		[ ! -e /mnt/gresgen-link.enabled ] || gresgen link >>/mnt/units.log 2>&1 || return 1
		[ ! -e /mnt/gresgen-check.enabled ] || check || return 1
	fi
	touch "/run/test/$unit.wanted"
	# shellcheck disable=SC2086 # The options are several words.
	setsid "/usr/sbin/$unit" -D $options </dev/null >>"/mnt/$unit.log" 2>&1 &
	echo $! >"$pid_file"
}

show_state() {
	if is_running; then
		echo active
	elif [ -e "/run/test/$unit.wanted" ]; then
		echo failed
		return 3
	else
		echo inactive
		return 3
	fi
}

case $action in
start) start ;;
stop) stop ;;
restart) stop && start ;;
is-active) show_state ;;
show) if is_running; then cat "$pid_file"; else echo 0; fi ;;
is-system-running) echo running ;;
enable) touch "/mnt/$unit.enabled" ;;
*) exit 1 ;;
esac
