#!/bin/bash
# record.sh SIDEBAND BPFLOAD FOLDER makes a release's recordings in FOLDER, from its root/srv/shop/shop.cc.
# It needs root, g++ and x86-64. Namespaces and a chroot keep this machine's name and paths out of the files.
set -euo pipefail
if (($$ != 1)); then
	exec unshare --mount --uts --pid --fork bash "$0" "$@"
fi
out=$(realpath "$3")
jail=$(mktemp -d)
mount -t tmpfs none "$jail"
trap 'umount -l "$jail" && rmdir "$jail"' EXIT
mkdir -p "$jail"/{bin,dev,proc,sys,tmp}
cp "$1" "$jail/bin/sideband"
cp "$2" "$jail/bin/bpfload"

cd "$out/root/srv/shop"
build() {
	g++ -O2 -g -gz -static -nostdlib -ffreestanding -fno-exceptions -fno-stack-protector -fdebug-prefix-map="$PWD"=/srv/shop \
		-Wl,--build-id,-z,noseparate-code shop.cc "$@"
}
build -o shop -fno-omit-frame-pointer
build -o till -fomit-frame-pointer
cp -r "$out/root/srv" "$jail"

hostname example
mount -t proc none "$jail/proc"
mount --bind /sys "$jail/sys"
mount -t tracefs none "$jail/sys/kernel/tracing"
touch "$jail/dev/null"
mount --bind /dev/null "$jail/dev/null"
# With a made-up build id, no reader takes its own kernel for the recorded one.
printf '\4\0\0\0\24\0\0\0\3\0\0\0GNU\0a kernel for testing' >"$jail/notes"
mount --bind "$jail/notes" "$jail/sys/kernel/notes"

jailed=(env -i PATH=/bin "$(command -v chroot)" "$jail")
record() {
	"${jailed[@]}" sideband record -q -o "$1.data" "${@:2}"
	install -m 644 "$jail/$1.data" "$out"
}
shop=/srv/shop/shop
till=/srv/shop/till
clock=(--no-bpf-event -e cpu-clock -c 1000000)

record flat "${clock[@]}" $shop
record family "${clock[@]}" -g --sample-cpu --switch-events $shop family
record dwarf "${clock[@]}" --call-graph dwarf,256 $till
record unwind "${clock[@]}" --call-graph unwind $till
record compressed "${clock[@]}" -g -z $shop
record group --no-bpf-event -e '{cpu-clock,page-faults}:S' -c 1000000 -g $shop
record tracepoint --no-bpf-event -e sched:sched_process_fork,sched:sched_process_exec,syscalls:sys_enter_exit -g $shop family
record bpf -e cpu-clock -c 8000000 -g --kernel-callchains bpfload -burn 100ms
record jitmap "${clock[@]}" -g $shop map
record jitdump "${clock[@]}" -g -k mono $shop dump
rm "$jail"/tmp/*
# Like perf's, these carry no symbols.
record bare "${clock[@]}" --no-symbols --call-graph dwarf,256 $till
record bare-jitmap "${clock[@]}" --no-symbols -g $shop map
record bare-jitdump "${clock[@]}" --no-symbols -g -k mono $shop dump
install -m 644 "$jail"/tmp/* "$out/root"
"${jailed[@]}" sideband record -q -o - "${clock[@]}" -g $shop | cat >"$out/pipe.data"

# The workload ends with this script, which is process 1 of its namespace.
"${jailed[@]}" sideband record -q -o killed.data --no-bpf-event -e cpu-clock -c 100000000 -g bpfload -burn 20s &
sleep 3
kill -KILL $!
wait || true
install -m 644 "$jail/killed.data" "$out"
