# Turns fresh mount, UTS, IPC, PID and time namespaces into one boot of a host, and
# then becomes its systemd. The host's files are an overlay, which outlasts its boots.
set -eu
base=$1
disk=$2
work=$3
shared=$4
host=$5
cgroup=$6
v1_cgroup=$7
deb=$8
shift 8
# This process's ids, from the real machine's down to its own namespace's.
while read -r name ids; do
	[ "$name" != NSpid: ] || pids=$ids
done </proc/self/status
mount --make-rprivate /
mount -t overlay overlay -o "lowerdir=$base,upperdir=$disk/upper,workdir=$disk/work" "$disk/root"
cd "$disk/root"
mkdir -p shared cgroup-v1 old-root etc/slurm
mount -t tmpfs -o mode=755 tmpfs dev
mount -t tmpfs -o mode=755 tmpfs run
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount --bind "$work" mnt
mount --bind "$work/etc" etc/slurm
mount --bind "$shared" shared
for dir in proc/driver sys/devices/system/cpu sys/devices/system/node sys/bus/pci; do
	mount --bind "$work/node/$dir" $dir
done

echo "$host" >etc/hostname
echo "$host" >proc/sys/kernel/hostname
mount --bind -o ro proc/sys proc/sys
cat /proc/sys/kernel/random/uuid >"$disk/boot_id"
mount --bind "$disk/boot_id" proc/sys/kernel/random/boot_id

# Where the real machine has both versions of cgroups, systemd gets version 2 and Slurm version 1.
if [ -n "$v1_cgroup" ]; then
	for dir in /sys/fs/cgroup/*/"$v1_cgroup"; do
		controller=cgroup-v1/$(basename "$(dirname "$dir")")
		mkdir -p "$controller"
		mount --bind "$dir" "$controller"
	done
fi

mknod -m 666 dev/null c 1 3
mknod -m 666 dev/zero c 1 5
mknod -m 666 dev/full c 1 7
mknod -m 666 dev/random c 1 8
mknod -m 666 dev/urandom c 1 9
mkdir dev/nvidia-caps
for file; do
	case $file in
	*-cap*) mknod -m 666 ".$file" c 61 "${file##*cap}" ;;
	*) mknod -m 666 ".$file" c 60 "${file#/dev/nvidia}" ;;
	esac
done

if [ ! -e usr/bin/gresgen ]; then
	cp "$deb" root/gresgen.deb
	chroot . dpkg --force-unsafe-io --install /root/gresgen.deb >&2
	# Each host has an id of its own.
	tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
	variables="LD_LIBRARY_PATH=/mnt/node/lib HWLOC_COMPONENTS=-x86,-pci,-linuxio"
	printf '%s\n' $variables PDSH_RCMD_TYPE=ssh >etc/environment
	printf '[Manager]\nDefaultEnvironment=%s\n' "$variables" >>etc/systemd/system.conf
fi

echo $$ >"$cgroup/cgroup.procs"
pivot_root . old-root
umount --lazy /old-root
echo "ready $pids"
hash -r
exec </dev/null >/dev/null unshare --cgroup sh -ec '
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	exec setpriv --bounding-set=-sys_boot,-sys_time,-sys_module,-sys_rawio,-syslog,-wake_alarm,-audit_control \
		env -i container=gresgen-test /sbin/init'
