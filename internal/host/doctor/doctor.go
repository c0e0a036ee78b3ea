// Package doctor finds out what works on this machine for this user. It tries each
// thing and closes it again, because versions and settings alone mislead.
package doctor

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// Status says how well something works.
type Status string

// The statuses, as JSON spells them.
const (
	Works       Status = "works"
	Limited     Status = "limited"
	Unavailable Status = "unavailable"
)

// Finding is the result of one check. Why and Fix are empty if it works.
type Finding struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Why    string `json:"why,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Examine runs every check.
func Examine() []Finding {
	checks := []struct {
		name string
		run  func() Finding
	}{
		{"counting", func() Finding { return counts("task-clock:u", self()) }},
		{"kernel-profiling", func() Finding { return counts("task-clock:k", self()) }},
		{"system-wide", func() Finding { return counts("cpu-clock", perf.Target{}) }},
		{"hardware-counters", hardwareCounters},
		{"kernel-symbols", kernelSymbols},
		{"tracepoints", func() Finding { return counts("sched:sched_process_exec", self()) }},
		{"uprobes", func() Finding { return probes(false) }},
		{"kprobes", func() Finding { return probes(true) }},
		{"shared-counters", sharedCounters},
		{"bpf-capture", bpfCapture},
		{"python", pythonFrames},
		{"java", java},
		{"node", node},
		{"dotnet", dotnet},
	}
	findings := make([]Finding, len(checks))
	for i, check := range checks {
		findings[i] = check.run()
		findings[i].Name = check.name
	}
	return findings
}

const useSudo = "Run sideband with sudo"

func self() perf.Target { return perf.Target{Threads: perf.NewThreads(os.Getpid())} }

// explain splits one of our messages, whose first line says why and the rest what to do.
func explain(status Status, message, otherwise string) Finding {
	why, fix, _ := strings.Cut(message, "\n")
	if fix == "" {
		fix = otherwise
	}
	return Finding{Status: status, Why: strings.TrimSuffix(why, "."), Fix: strings.ReplaceAll(fix, "\n", " ")}
}

func outcome(err error, fix string) Finding {
	if err == nil {
		return Finding{Status: Works}
	}
	if os.Geteuid() != 0 && errors.Is(err, fs.ErrPermission) {
		fix = useSudo
	}
	return explain(Unavailable, err.Error(), fix)
}

// open opens an event, disabled, and closes it.
func open(event string, target perf.Target) ([]perf.Fallback, error) {
	specs, err := pmu.System().Parse(event)
	if parse, ok := errors.AsType[*pmu.Error](err); ok {
		err = parse.Err // without the caret, for the user typed nothing
	}
	if err != nil {
		return nil, err
	}
	list, err := perf.Open(target, specs, perf.Options{})
	if err != nil {
		return nil, err
	}
	return list.Fallbacks(), list.Close()
}

func counts(event string, target perf.Target) Finding {
	fallbacks, err := open(event, target)
	for _, f := range fallbacks {
		if f.Kind == perf.FallbackUserOnly {
			return explain(Limited, f.Message, useSudo)
		}
	}
	return outcome(err, "Use a kernel with CONFIG_PERF_EVENTS, outside any sandbox that forbids perf_event_open")
}

func hardwareCounters() Finding {
	_, err := open("cycles:u", self())
	if errors.Is(err, errors.ErrUnsupported) {
		return Finding{
			Status: Unavailable,
			Why:    "this machine offers no counter for cycles. record samples a clock instead",
			Fix: "In a virtual machine, give the guest a virtual PMU (QEMU: -cpu host), " +
				"or choose an instance type that has one",
		}
	}
	return outcome(err, "Close other programs that hold the counters")
}

func kernelSymbols() Finding {
	_, _, err := object.KernelText()
	return outcome(err, "Mount /proc, and use a kernel with CONFIG_KALLSYMS")
}

func probes(kernel bool) Finding {
	trace, err := tracefs.Open()
	if err == nil {
		err = errors.Join(trace.CanDefine(kernel), trace.Close())
	}
	option := "CONFIG_UPROBE_EVENTS"
	if kernel {
		option = "CONFIG_KPROBE_EVENTS"
	}
	finding := outcome(err, "Use a kernel with "+option+" that is not locked down")
	if os.Geteuid() != 0 && errors.Is(err, fs.ErrPermission) {
		finding.Fix = useSudo // a tracefs that can be read serves only tracepoints
	}
	return finding
}

func sharedCounters() Finding {
	attr := record.Attr{Type: record.PMUSoftware, Config: record.SoftwarePageFaults}
	spec := record.Spec{Name: "page-faults", Attr: attr}
	counter, err := bpf.OpenShared(self(), spec, bpf.SharedOptions{})
	if err == nil {
		return outcome(counter.Close(), "")
	}
	why := err.Error()
	fix := "Use a kernel that lets BPF programs read counters"
	if unavailable, ok := errors.AsType[*bpf.UnavailableError](err); ok {
		why = unavailable.Reason
	}
	var mounted unix.Statfs_t
	if unix.Statfs("/sys/fs/bpf", &mounted) != nil || mounted.Type != unix.BPF_FS_MAGIC {
		why = "no BPF file system is mounted"
		fix = "sudo mount -t bpf bpf /sys/fs/bpf, and run sideband as root"
	} else if os.Geteuid() != 0 {
		fix = useSudo
	}
	return Finding{Status: Unavailable, Why: why + ". stat uses plain counters instead", Fix: fix}
}

func bpfCapture() Finding {
	watcher, err := bpf.Watch(bpf.WatchOptions{})
	if err != nil {
		return outcome(err, "Use a kernel with CONFIG_BPF_JIT, outside any sandbox that forbids bpf")
	}
	fallback := watcher.Fallback()
	if err := watcher.Close(); err != nil || fallback == nil {
		return outcome(err, "")
	}
	return Finding{
		Status: Limited,
		Why:    fallback.Error() + ". A program that is closed at once may be missed, and is then named as missed",
		Fix:    "Use a kernel that has BTF and allows fentry programs",
	}
}
