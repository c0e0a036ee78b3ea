package sys

import (
	"cmp"
	"os"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/record"
)

// Machine answers the calls of this process. Only tests replace it, before any call, to simulate other hardware.
var Machine Calls = Kernel{}

// Sysfs returns the folder that describes the CPUs and their units. As in perf, SYSFS_PATH overrides it.
func Sysfs() string { return cmp.Or(os.Getenv("SYSFS_PATH"), "/sys") }

// WatchdogIsOn reports whether the kernel's NMI watchdog holds a hardware counter on each CPU.
func WatchdogIsOn() bool {
	text, _ := Machine.ReadFile("/proc/sys/kernel/nmi_watchdog") // a kernel without the file has no such watchdog
	return strings.TrimSpace(string(text)) == "1"
}

// ClockRate measures how often the CPU's constant clock, on x86 the TSC, ticks in a second.
func ClockRate() float64 {
	start, first := clockPair()
	time.Sleep(10 * time.Millisecond)
	end, last := clockPair()
	return float64(last-first) / end.Sub(start).Seconds()
}

// clockPair reads both clocks at one moment. Of several tries it keeps the one that was least interrupted.
func clockPair() (at time.Time, ticks uint64) {
	shortest := time.Hour
	for range 8 {
		before := time.Now()
		reading := readClock()
		if took := time.Since(before); took < shortest {
			shortest = took
			at = before
			ticks = reading
		}
	}
	return at, ticks
}

// IsSlots reports whether attr is Intel's count of pipeline slots, given that the CPU has one.
func IsSlots(attr record.Attr) bool { return attr.Type == record.PMURaw && attr.Config == 0x400 }

// IsSlotShare reports whether attr is one of Intel's top-down events, given that the CPU has them. They are shares of
// the slots, packed in one register. The kernel counts them only in a group that slots leads, and never samples them.
func IsSlotShare(attr record.Attr) bool {
	return attr.Type == record.PMURaw && attr.Config&^0x700 == 0x8000
}
