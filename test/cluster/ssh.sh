#!/bin/sh
# Stands in for ssh below the real pdsh: it runs a command in another machine's namespaces.
while [ "${1#-}" != "$1" ]; do
	[ "$1" != -l ] || shift
	shift
done
host=$1
shift
if [ ! -e "/mnt/hosts/$host" ]; then
	echo "ssh: connect to host $host port 22: No route to host" >&2
	exit 255
fi
exec nsenter --target "$(cat "/mnt/hosts/$host")" --mount --net --uts --pid --root --wd env -i PATH="$PATH" \
	LD_LIBRARY_PATH="$LD_LIBRARY_PATH" HWLOC_COMPONENTS="$HWLOC_COMPONENTS" sh -c "$*"
