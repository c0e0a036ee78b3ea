package perf

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// ErrClosed reports the use of something that is closed, or was never opened.
var ErrClosed = errors.New("the events are closed")

// OpenError says why an event could not be opened. It matches [errors.ErrUnsupported]
// if this machine cannot count the event, whoever asks.
type OpenError struct {
	Event       string
	CPU, Thread int // either may be [Any]
	Cgroup      string
	Err         error  // usually the kernel's errno
	Hint        string // the cause and the smallest fix, if they are known

	unsupported bool
}

func (e *OpenError) Error() string {
	if e == nil {
		return "no error"
	}
	text := "cannot open " + e.Event + place{e.CPU, e.Thread}.String()
	if e.Cgroup != "" {
		text += " in cgroup " + e.Cgroup
	}
	if isAny(e.Err, unix.ENOENT) { // "no such file" would mislead
		text += ": not supported (ENOENT)"
	} else {
		text += fmt.Sprintf(": %v", e.Err)
	}
	if e.Hint != "" {
		text += ". " + e.Hint
	}
	return text
}

// Unwrap returns Err.
func (e *OpenError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

// Is implements the match with [errors.ErrUnsupported].
func (e *OpenError) Is(target error) bool {
	return e != nil && e.unsupported && target == errors.ErrUnsupported
}

func (p place) String() (text string) {
	if p.thread != Any {
		text += " for thread " + strconv.Itoa(p.thread)
	}
	if p.cpu != Any {
		text += " on CPU " + strconv.Itoa(p.cpu)
	}
	return text
}

func (e *Event) wrap(verb string, at place, err error) error {
	return fmt.Errorf("cannot %s %s%v: %w", verb, e.spec.Name, at, err)
}

// setting returns the value of a sysctl under kernel.
func (l *List) setting(name string) (int, bool) {
	text, err := l.calls.ReadFile("/proc/sys/kernel/" + name)
	if err != nil {
		return 0, false
	}
	value, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return value, err == nil
}

// setcap returns the command that gives this program a capability.
func setcap(capability string) string {
	program, err := os.Executable()
	if err != nil {
		program = "PROGRAM"
	}
	if strings.ContainsAny(program, " \t\n'\"\\$`&;|<>()*?[#") {
		program = "'" + strings.ReplaceAll(program, "'", `'\''`) + "'"
	}
	return "sudo setcap " + capability + "+ep " + program
}

func (o *opener) isOffline(r refusal) bool {
	if r.at.cpu == Any || !isAny(r.err, unix.ENODEV, unix.EINVAL) {
		return false
	}
	online, err := onlineCPUs(o.calls)
	return err == nil && !online.Has(r.at.cpu)
}

// explain finds the cause of a refusal.
func (o *opener) explain(r refusal) *OpenError {
	e := r.event
	err := &OpenError{Event: e.asked, CPU: r.at.cpu, Thread: r.at.thread, Cgroup: e.spec.Cgroup, Err: r.err}
	if err.Hint = o.targetHint(r); err.Hint == "" {
		err.Hint = o.limitHint(r)
	}
	if err.Hint == "" {
		err.unsupported = isAny(r.err, unix.ENOENT, unix.ENXIO, unix.ENODEV, unix.EINVAL, unix.EOPNOTSUPP, unix.ENOSYS)
		err.Hint = o.eventHint(r)
	}
	return err
}

// targetHint explains the refusals that any event would meet on this target.
func (o *opener) targetHint(r refusal) string {
	dummy := record.Attr{Type: record.PMUSoftware, Config: record.SoftwareDummy, Flags: record.FlagDisabled | record.FlagExcludeKernel}
	switch {
	case isAny(r.err, unix.ESRCH):
		return "It has exited, or never existed."
	case isAny(r.err, unix.EACCES, unix.EPERM):
		return o.permissionHint(r)
	case o.isOffline(r):
		online, _ := onlineCPUs(o.calls)
		return fmt.Sprintf("That CPU is offline or absent: the online CPUs are %v.", online)
	case r.event.spec.Cgroup != "" && isAny(r.err, unix.ENOENT, unix.EBADF) && isAny(r.try(dummy), unix.ENOENT, unix.EBADF):
		return "The cgroup is gone, or the perf_event controller does not reach it.\nTo make it do so, enable any controller in its parent's cgroup.subtree_control."
	}
	return ""
}

func (o *opener) permissionHint(r refusal) string {
	level, known := o.setting("perf_event_paranoid")
	attr := r.event.spec.Attr
	allow := func(what string, needed int) string {
		return fmt.Sprintf("%s needs kernel.perf_event_paranoid %d or less, and it is %d.\nTo allow it: %s, or sudo sysctl kernel.perf_event_paranoid=%d",
			what, needed, level, setcap("cap_perfmon"), needed)
	}
	switch {
	case !known || o.hasPerfmon():
	case r.at.thread == Any && level > 0:
		return allow("Counting a whole CPU", 0)
	case level > 2:
		return allow("Any counting", 2)
	case r.at.thread != Any && errors.Is(unix.Kill(r.at.thread, 0), unix.EPERM):
		return "The thread belongs to another user.\nTo allow it: " + setcap("cap_perfmon")
	case level > 1 && attr.Flags&record.FlagExcludeKernel == 0:
		return allow("Counting in the kernel", 1)
	case level > 1 && attr.SampleType&record.SamplePhysAddr != 0:
		return allow("Recording physical addresses", 1)
	case level > -1 && attr.Type == record.PMUTracepoint && attr.SampleType&record.SampleRaw != 0:
		return allow("Recording a tracepoint's fields", -1)
	case isAny(r.err, unix.EACCES):
		return "This event or target needs a privilege.\nTo allow it: " + setcap("cap_perfmon")
	}
	return "The kernel does not allow this event, or a seccomp filter or security module, such as a container's, forbids perf_event_open."
}

// hasPerfmon reports whether the process has a capability that lifts the paranoid level.
func (o *opener) hasPerfmon() bool {
	status, _ := o.calls.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "CapEff:\t")
	hex, _, _ := strings.Cut(rest, "\n")
	set, err := strconv.ParseUint(hex, 16, 64)
	return err == nil && set&(1<<unix.CAP_PERFMON|1<<unix.CAP_SYS_ADMIN) != 0
}

// limitHint explains the refusals that are due to a limit which can be raised.
func (o *opener) limitHint(r refusal) string {
	attr := r.event.spec.Attr
	switch {
	case isAny(r.err, unix.EMFILE):
		// The Go runtime has already raised the soft limit to the hard one.
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only on a bad pointer
		needed := uint64(len(o.events) * max(1, o.cpus.Len()) * max(1, o.target.Threads.Len()))
		others := limit.Cur // All are in use, or the kernel would not have refused.
		for _, e := range o.events {
			others -= min(others, uint64(len(e.slots)))
		}
		return fmt.Sprintf("The events need %d descriptors, one for each CPU and thread, besides %d that are in use, "+
			"and the limit is %d.\nTo raise it, as root: ulimit -n %d", needed, others, limit.Cur, plus(needed, limit.Cur))
	case isAny(r.err, unix.EINVAL) && attr.Flags&record.FlagFreq != 0:
		if most, ok := o.setting("perf_event_max_sample_rate"); ok && attr.SamplePeriod > uint64(most) {
			return fmt.Sprintf("%d Hz is above kernel.perf_event_max_sample_rate, which is %d.\nAsk for less, or: sudo sysctl kernel.perf_event_max_sample_rate=%d",
				attr.SamplePeriod, most, attr.SamplePeriod)
		}
	case isAny(r.err, unix.EOVERFLOW):
		if most, ok := o.setting("perf_event_max_stack"); ok {
			return fmt.Sprintf("%d frames is above kernel.perf_event_max_stack, which is %d.\nAsk for fewer, or: sudo sysctl kernel.perf_event_max_stack=%d",
				attr.SampleMaxStack, most, attr.SampleMaxStack)
		}
	}
	return ""
}

func (o *opener) eventHint(r refusal) string {
	spec := r.event.spec
	switch {
	case isAny(r.err, unix.ENOSYS):
		return "This kernel was built without CONFIG_PERF_EVENTS, or a sandbox hides it."
	case isAny(r.err, unix.E2BIG):
		return "The event uses a field that this kernel is too old for, or its group is too large to read."
	case isAny(r.err, unix.EBUSY):
		return "Another program has the unit to itself."
	case isAny(r.err, unix.ENOSPC) && spec.Attr.Type == record.PMUBreakpoint:
		return "All the CPU's breakpoint registers are in use."
	case isAny(r.err, unix.ENOENT, unix.ENXIO, unix.ENODEV):
		return "This machine has no counter for it."
	case !isAny(r.err, unix.EINVAL, unix.EOPNOTSUPP):
		return ""
	case r.event.userOnly && spec.Attr.Type > record.PMUBreakpoint:
		return "Its unit may be unable to count user space alone, and kernel.perf_event_paranoid forbids more.\nTo allow it: " + setcap("cap_perfmon")
	case spec.Member:
		return "It may not fit on the counters with the rest of its group.\nSplit the group, or add :W to let it be split."
	case spec.Attr.Precise > 0:
		return "The CPU may not offer that precision.\nUse :P for the most that it has."
	case spec.Attr.SampleType&record.SampleBranchStack != 0:
		return "Its unit may be unable to record branches."
	case spec.Attr.SamplePeriod != 0:
		return "Its unit may be able to count, but not to sample."
	}
	return "Its unit does not accept these settings."
}
