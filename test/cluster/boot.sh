# Turns fresh mount, network, PID and UTS namespaces into a simulated node, then
# stays as their first process until its input closes. All other processes
# end with it.
set -eu
root=$1
work=$2
host=$3
cgroup=$4
key=$5
# This process's ids, from the host's down to its own namespace's.
while read -r name ids; do
	[ "$name" != NSpid: ] || pids=$ids
done </proc/self/status
mount --make-rprivate /
mount --bind "$root" "$root"
cd "$root"
mkdir -p var/lib/gresgen
for dir in dev run tmp usr/local var/lib/gresgen; do mount -t tmpfs tmpfs $dir; done
mount -t proc proc proc
mount -t sysfs sysfs sys
mount --bind "$work" mnt
mkdir -p etc/slurm etc/gresgen
mount --bind "$work/etc" etc/slurm
mount -t tmpfs tmpfs etc/gresgen
for dir in proc/driver sys/devices/system/cpu sys/devices/system/node sys/bus/pci; do
	mount --bind "$work/node/$dir" $dir
done

# On cgroup v1 the node gets a subtree of its own, so that clusters can run side by side.
if [ -n "$cgroup" ]; then
	mount -t tmpfs tmpfs sys/fs/cgroup
	for dir in /sys/fs/cgroup/*/"$cgroup"; do
		controller=$(basename "$(dirname "$dir")")
		mkdir sys/fs/cgroup/"$controller"
		mount --bind "$dir" sys/fs/cgroup/"$controller"
	done
else
	mount --rbind /sys/fs/cgroup sys/fs/cgroup
fi

mknod -m 666 dev/null c 1 3
mknod -m 666 dev/zero c 1 5
mknod -m 666 dev/random c 1 8
mknod -m 666 dev/urandom c 1 9
ln -s /proc/self/fd dev/fd
mkdir -p dev/shm usr/local/bin

echo "127.0.0.1 localhost $host" >tmp/hosts
touch etc/hosts
mount --bind tmp/hosts etc/hosts
touch usr/local/bin/gresgen
mount --bind "$GRESGEN" usr/local/bin/gresgen

exec chroot . bash -ec '
	echo "$1" >/proc/sys/kernel/hostname
	ip link set lo up
	# Slurm looks names up only when there is a second address.
	ip address replace 127.0.0.2/8 dev lo
	mkdir /run/munge
	(umask 077; echo "$2" >/run/munge/key)
	munged --force --key-file=/run/munge/key --log-file=/mnt/munged.log --seed-file=/run/munge/seed
	echo ready $3
	cat <&0 >/dev/null &
	wait' boot "$host" "$key" "$pids"
