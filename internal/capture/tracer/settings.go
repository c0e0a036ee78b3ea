package tracer

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/syscalls"
)

// These are the enums and structures of tracer.c.
const (
	copyText = 1 + iota
	copyTime
	copyAddress
	copyFilledAddress
	copyFilledPair
	copyFilledText
)

const (
	shown = 1 << iota
	followed
	final
	executes
	reads
	fills
)

const (
	scopeThreads uint32 = iota
	scopeProcesses
	scopeCommand
	scopeEveryone
	scopeCgroup
)

const inCall = 1

type plan struct {
	Flags, Argv uint8
	Copies      [3]copying
}

type copying struct{ How, Arg uint8 }

type settings struct {
	MinDuration, NamespaceDevice, NamespaceInode uint64
	OwnPID                                       uint32
	Arm, Sums, Failures, _                       bool
	Unknown                                      plan
	Plans                                        [syscalls.MaxNumber]plan
}

type task struct {
	Call           syscalls.Header
	Start, IDs     uint64
	Phase, Stashed uint32
}

type sumKey struct {
	TID, Number int32
	Compat      uint32
}

type sum struct {
	Since uint64
	Comm  [16]byte
	syscalls.Sum
}

func newSettings(table *syscalls.Table, o Options) *settings {
	s := &settings{
		MinDuration: o.Filter.MinDuration,
		OwnPID:      uint32(os.Getpid()),
		Arm:         runtime.GOARCH == "arm64",
		Sums:        o.Sums,
		Failures:    o.Filter.Failures,
	}
	const firstNamespace = 0xeffffffc // its inode is fixed
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &namespace) == nil && namespace.Ino != firstNamespace {
		s.NamespaceDevice = uint64(unix.Major(namespace.Dev))<<20 | uint64(unix.Minor(namespace.Dev))
		s.NamespaceInode = namespace.Ino
	}
	if o.Filter.KeepsUnknown() {
		s.Unknown.Flags = shown
	}
	for i := range s.Plans {
		s.Plans[i] = s.Unknown
	}
	showsFiles := false
	for _, call := range table.Specs {
		for _, arg := range call.Args {
			showsFiles = showsFiles || arg.Kind == syscalls.Descriptor && o.Filter.KeepsName(call)
		}
	}
	for _, call := range table.Specs {
		p := planOf(call)
		if o.Filter.KeepsName(call) {
			p.Flags |= shown
		}
		if call.Effect != syscalls.NoEffect && showsFiles && !o.Sums {
			p.Flags |= followed
		}
		s.Plans[call.Number] = p
	}
	return s
}

// planOf says what to copy. No call reads more than three strings, or fills one beside more than two.
func planOf(call *syscalls.Spec) (p plan) {
	inputs := 0
	read := func(how uint8, arg int) {
		p.Flags |= reads
		p.Copies[inputs] = copying{how, uint8(arg)}
		inputs++
	}
	fill := func(how uint8, arg int) {
		p.Flags |= fills
		p.Copies[len(p.Copies)-1] = copying{how, uint8(arg)}
	}
	for i, arg := range call.Args {
		switch arg.Kind {
		case syscalls.Text:
			read(copyText, i)
		case syscalls.Time:
			read(copyTime, i)
		case syscalls.Address:
			read(copyAddress, i)
		case syscalls.Texts:
			p.Argv = uint8(i)
		case syscalls.FilledAddress:
			fill(copyFilledAddress, i)
		case syscalls.FilledPair:
			fill(copyFilledPair, i)
		case syscalls.FilledText:
			fill(copyFilledText, i)
		}
	}
	if call.Final {
		p.Flags |= final
	}
	if call.Effect == syscalls.Executes {
		p.Flags |= executes
	}
	return p
}
