#!/bin/busybox sh
# The guest's first process. It prepares the system, runs /job and powers off.
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin HOME=/root SIDEBAND_TEST_BIN=/usr/local/bin
. /environment

mkdir -p /proc /sys /dev /tmp /root /etc
chmod 755 /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
mount -t tracefs tracefs /sys/kernel/tracing
mount -t bpf bpf /sys/fs/bpf
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
# Until a controller is enabled, events on a child cgroup fail with ENOENT.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
# Debian's default, 3, is a patch of its own that shuts ordinary users out altogether.
echo 2 >/proc/sys/kernel/perf_event_paranoid
# Interrupts are slow under emulation, and the kernel would answer by lowering the highest sample rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n' >/etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' >/etc/group
ip link set lo up
ulimit -n 65536

exec </dev/null >"$terminal" 2>&1
stty -F "$terminal" -opost
echo "guest: Linux $(uname -r)"
# Through a pipe, so that programs see no terminal. The status is saved, for a process left running would keep the pipe open.
mkfifo /output /finished
{ cat /output; echo >/finished; } &
(cd /tmp && sh /job) >/output 2>&1
status=$?
timeout 5 cat /finished >/dev/null
echo "guest: exit status $status"
stty -F "$terminal" -opost # waits until the port has drained
poweroff -f
