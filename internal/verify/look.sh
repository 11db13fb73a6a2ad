# What each of verify's jobs runs. It starts no GPU: asking the kernel whether a file
# can be read goes through the device cgroup, but not through the driver.
PATH=/usr/bin:/bin
say() { printf 'gresgen-verify %s\n' "$*"; }

for file in /dev/nvidia[0-9]* /dev/nvidia-caps/nvidia-cap[0-9]*; do
	if [ -r "$file" ]; then
		say open "$file"
	elif [ -e "$file" ]; then
		say shut "$file"
	fi
done
say cuda "${CUDA_VISIBLE_DEVICES-}"
say numbers "${SLURM_STEP_GPUS-}"

follow() {
	if [ -e "$1" ]; then
		say link "$(readlink -f "$1")" "$1"
	else
		say link none "$1"
	fi
}

# Tells whether the node's copy of a file has a checksum, and prints it if not.
compare() {
	if [ ! -e "$3" ]; then
		say file "$1" missing 0
	elif [ ! -r "$3" ]; then
		say file "$1" unreadable 0
	elif [ "$(sha256sum <"$3")" = "$2  -" ]; then
		say file "$1" same "$(stat -L -c %Y "$3")"
	else
		say file "$1" differs "$(stat -L -c %Y "$3")"
		head -c 16777216 "$3" | base64 | sed "s/^/gresgen-verify text $1 /"
	fi
}

# The first job on a node gets questions as its arguments.
while [ $# -gt 0 ]; do
	case $1 in
	directory)
		directory=$2
		if [ -e /run/slurm/conf/slurm.conf ]; then
			directory=/run/slurm/conf
			say configless
		fi
		for file in /dev/gresgen/gpu* /dev/gresgen/*/gpu*; do
			[ ! -L "$file" ] || follow "$file"
		done
		;;
	follow) follow "$2" ;;
	prolog) ! grep -qs gresgen "$2" || say prolog ;;
	file)
		case $4 in
		/*) compare "$2" "$3" "$4" ;;
		*) compare "$2" "$3" "$directory/$4" ;;
		esac
		shift 2
		;;
	esac
	shift 2
done
say end
