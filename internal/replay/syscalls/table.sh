#!/bin/bash
# Writes table.txt, from x/sys and the formats of the running kernel. It needs a mounted tracefs.
# A line has a call's name, its numbers on amd64 and arm64, and its arguments with their types.
set -eu
events=/sys/kernel/tracing/events/syscalls
[[ -r $events/sys_enter_read/format ]] || { echo "cannot read $events: keeping table.txt" >&2; exit; }
sys=$(go list -m -f '{{.Dir}}' golang.org/x/sys)/unix

numbers() {
	awk '/^\tSYS_/ && !/ARCH_SPECIFIC/ { name = tolower(substr($1, 5)); print (name == "fstatat" ? "newfstatat" : name), $3 }' \
		"$sys/zsysnum_linux_$1.go" | sort -u
}

arguments() {
	for name in "$1" "new$1" "${1}64" "${1/umount2/umount}"; do
		[[ -r $events/sys_enter_$name/format ]] || continue
		sed -n 's/^\tfield:\([^;]*\);.*/\1/p' "$events/sys_enter_$name/format" | awk '
			$NF ~ /^(common_|__)/ { next }
			{ type = "number" }
			/^(const )?(unsigned( int)?|[_u]*32|[ug]id_t|qid_t) [a-z_0-9]+$/ && !/ long / { type = "uint" }
			/^(const )?(int|[_s]*s32|pid_t|clockid_t|timer_t|key_t|mqd_t|key_serial_t|rwf_t|enum .*) / { type = "int" }
			/^(long|l?off_t) / { type = "long" }
			/^umode_t / { type = "mode" }
			/\*|^cap_user/ { type = "pointer" }
			/char \* [a-z_0-9]+$/ { type = "chars" }
			/^const struct __kernel_timespec \*|__kernel_timespec \* rqtp/ { type = "time" }
			/struct sockaddr \*/ { type = "address" }
			{ printf " %s:%s", $NF, type }'
		return
	done
	printf ' ?'
}

export LC_ALL=C
join -a1 -a2 -e- -o 0,1.2,2.2 <(numbers amd64) <(numbers arm64) | while read -r name amd64 arm64; do
	echo "$name $amd64 $arm64$(arguments "$name")"
done >table.txt
