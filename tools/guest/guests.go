//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

// A guest is a kernel and the machine that it boots on.
type guest struct {
	name   string
	arch   string // as both Go and Debian spell it
	suite  string
	series string // the start of the releases that will do
	prefer string // the release to take while Debian has it; otherwise the newest

	optional bool // Debian may have retired the whole series
	numa     bool
	only     []string // the packages that run here, by their last names, if not all do
}

// The slowest guest comes first, so that the others run beside it.
var allGuests = []guest{
	{name: "arm64", arch: "arm64", suite: "bookworm", series: "6.12.", prefer: "6.12.121+deb12"},
	{name: "6.1", arch: "amd64", suite: "bookworm", series: "6.1.0-", numa: true},
	{name: "6.12", arch: "amd64", suite: "bookworm", series: "6.12.", prefer: "6.12.121+deb12"},
	{name: "5.10", arch: "amd64", suite: "bullseye", series: "5.10.0-", optional: true},
	// This release offers no program bpf_perf_event_read_value, which tests the fallbacks.
	{name: "6.12.122", arch: "amd64", suite: "bookworm", series: "6.12.122+", optional: true,
		only: []string{"bpf", "meter", "counting", "stat", "serve", "doctorcmd"}},
}

func guestNames() string {
	var names []string
	for _, g := range allGuests {
		names = append(names, g.name)
	}
	return strings.Join(names, ", ")
}

func chooseGuests(names []string) ([]guest, error) {
	if len(names) == 0 {
		return allGuests, nil
	}
	var chosen []guest
	for _, name := range names {
		i := slices.IndexFunc(allGuests, func(g guest) bool { return g.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no guest is named %q: choose from %s", name, guestNames())
		}
		g := allGuests[i]
		g.optional = false
		chosen = append(chosen, g)
	}
	return chosen, nil
}

// terminal is the serial port that carries the tests' output, apart from the kernel's log.
func (g guest) terminal() string {
	if g.arch == "arm64" {
		return "/dev/ttyS0"
	}
	return "/dev/ttyS1"
}

// qemu returns the command line that boots g, with its terminal on standard output.
func (g guest) qemu(kernel, initramfs, kernelLog string) []string {
	program, console := "qemu-system-x86_64", "console=ttyS0 tsc=reliable no_timer_check"
	// No cmpxchg16b: a kernel has crashed just after QEMU emulated one.
	machine := "-M pc -serial chardev:out -cpu max,-cx16 -smp 2"
	switch {
	case g.arch == "arm64":
		program, console = "qemu-system-aarch64", "console=ttyAMA0"
		// The emulated PMU counts instructions only with -icount.
		machine = "-M virt -cpu cortex-a72 -smp 2 -icount shift=0,sleep=off -device pci-serial,chardev=out"
	case g.numa:
		machine = `-M pc -serial chardev:out -cpu max,-cx16,vendor=GenuineIntel -smp 8,sockets=2,cores=2,threads=2
			-object memory-backend-ram,id=m0,size=1536M -numa node,cpus=0-3,memdev=m0
			-object memory-backend-ram,id=m1,size=1536M -numa node,cpus=4-7,memdev=m1`
	}
	// With a thread for each CPU, guests crash now and then while they patch their code.
	const common = "-accel tcg,thread=single -m 3G -nodefaults -nic none -display none -no-reboot -chardev stdio,id=out"
	return slices.Concat(
		[]string{program, "-kernel", kernel, "-initrd", initramfs, "-serial", "file:" + kernelLog},
		[]string{"-append", console + " quiet panic=-1 mitigations=off cryptomgr.notests"},
		strings.Fields(common), strings.Fields(machine))
}
