package offcpu

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

//go:generate sh c/build.sh

//go:embed c/waits.o
var object []byte

// report is struct report of waits.c.
type report struct {
	Waited, Queued  uint64
	Sums            [waits.States]uint64
	TID, PID        int32
	State           uint32
	CPU             int32
	Waker, WakerPID int32
}

// thread is struct thread of waits.c.
type thread struct {
	Report              report
	Left, Woken, Summed uint64
}

// spareThreads is how many threads the programs can follow at one time, beyond the first ones.
const spareThreads = 32 << 10

// programs are the BPF programs, loaded and attached.
type programs struct {
	collection *ebpf.Collection
	links      []io.Closer
	probed     bool // a kprobe finds the end of a wait
}

// openBPF returns why the programs cannot be used, if they cannot.
func (t *Tracer) openBPF() error {
	if err := t.checkBPF(); err != nil {
		return err
	}
	t.method = byBPF
	// These events are on every CPU, but only the programs write to them.
	output := t.withStack(t.spec(record.PMUSoftware, record.SoftwareBPFOutput))
	output.Attr.SampleType |= record.SampleRaw
	if err := t.open(perf.Target{}, output); err != nil {
		return err
	}
	t.symbols = loadKernelSymbols()
	t.kernel = new(programs)
	err := t.loadPrograms()
	if err != nil {
		err = errors.Join(err, t.Close())
		t.kernel = nil
	}
	return err
}

func (t *Tracer) checkBPF() error {
	online, _ := perf.OnlineCPUs()
	switch {
	case t.NoBPF:
		return errors.New("BPF is not to be used")
	case t.Prompt && t.Threshold == 0:
		return errors.New("BPF programs report a wait only once it has ended")
	case t.Target.Cgroup != "" || t.Target.CPUs.Len() > 0 && !t.Target.CPUs.Equal(online):
		return errors.New("the target is a cgroup, or only some CPUs")
	case !inInitialNamespace():
		return errors.New("sideband runs in a pid namespace")
	}
	return nil
}

// inInitialNamespace reports whether our ids of threads are those that BPF programs and tracepoints see.
func inInitialNamespace() bool {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace == "pid:[4026531836]"
}

func (t *Tracer) loadPrograms() error {
	defer sys.LiftMemoryLock()()
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return err
	}
	seeds := t.Target.Threads.Slice()
	if !t.Held && len(seeds) > 0 {
		seeds = t.ownThreads()
	}
	spec.Maps["sideband_seeds"].MaxEntries = uint32(len(seeds) + 1)
	spec.Maps["sideband_waits"].MaxEntries = uint32(len(seeds) + spareThreads)
	for name, value := range map[string]uint64{
		"threshold":  uint64(t.Threshold),
		"sum_limit":  sumLimit,
		"everyone":   oneIf(len(seeds) == 0),
		"inherit":    oneIf(!t.Open.NoInherit),
		"on_exec":    oneIf(t.Held),
		"seeds_left": uint64(len(seeds)),
	} {
		if err := spec.Variables[name].Set(value); err != nil {
			return err
		}
	}
	if !t.Held {
		delete(spec.Programs, "sideband_exec")
	}
	if t.kernel.collection, err = ebpf.NewCollection(spec); err != nil {
		return fmt.Errorf("cannot load BPF programs: %w", err)
	}
	if err := t.kernel.fill(seeds, t.list.Events()[mainEvent].Descriptors()); err != nil {
		return err
	}
	return t.kernel.attach(t.symbols)
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

func (p *programs) fill(seeds []int, outputs []perf.Descriptor) error {
	for _, tid := range seeds {
		if err := p.collection.Maps["sideband_seeds"].Put(uint32(tid), uint32(0)); err != nil {
			return err
		}
	}
	for _, d := range outputs {
		if err := p.collection.Maps["sideband_rings"].Put(uint32(d.CPU), uint32(d.FD)); err != nil {
			return err
		}
	}
	return nil
}

// attach hooks each end before its start, so that nothing stays begun in the programs' eyes.
func (p *programs) attach(symbols func() *kernelSymbols) error {
	err := p.hook("sideband_resume", "sched_exit_tp")
	if errors.Is(err, unix.ENOENT) {
		p.probed = true
		err = p.probeResume(symbols())
	}
	if err != nil {
		return err
	}
	// Each kernel and architecture has some of these.
	for _, handler := range []string{"irq_handler", "softirq", "hrtimer_expire", "irq_work", "csd_function", "ipi"} {
		err := p.hook("sideband_irq_out", handler+"_exit")
		if err == nil {
			err = p.hook("sideband_irq_in", handler+"_entry")
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	// Before Linux 5.18, sched_switch lacks the argument with the state, and refuses its program.
	return errors.Join(
		p.hook("sideband_wake", "sched_waking"), p.hook("sideband_leave", "sched_switch"),
		p.hook("sideband_birth", "task_newtask"), p.hook("sideband_exec", "task_rename"),
	)
}

// hook attaches a program to a tracepoint, if it was loaded.
func (p *programs) hook(name, tracepoint string) error {
	program := p.collection.Programs[name]
	if program == nil {
		return nil
	}
	l, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: tracepoint, Program: program})
	if err != nil {
		return fmt.Errorf("cannot attach to %s: %w", tracepoint, err)
	}
	p.links = append(p.links, l)
	return nil
}

func (p *programs) probeResume(symbols *kernelSymbols) error {
	for _, name := range []string{"finish_task_switch.isra.0", "finish_task_switch"} {
		if symbols.addresses[name] == 0 {
			continue
		}
		l, err := link.Kprobe(name, p.collection.Programs["sideband_finish"], nil)
		if err != nil {
			return fmt.Errorf("cannot probe %s: %w", name, err)
		}
		p.links = append(p.links, l)
		return nil
	}
	return errors.New("the kernel has no place to hook the end of a wait")
}

func (p *programs) enable() error {
	if p == nil {
		return nil
	}
	return p.setSince(clock(unix.CLOCK_MONOTONIC))
}

func (p *programs) setSince(time uint64) error { return p.collection.Variables["since"].Set(time) }

func (p *programs) threads() (all map[uint64]thread, err error) {
	all = map[uint64]thread{}
	var address uint64
	var value thread
	entries := p.collection.Maps["sideband_waits"].Iterate()
	for entries.Next(&address, &value) {
		all[address] = value
	}
	return all, entries.Err()
}

func (p *programs) detach() (err error) {
	for _, l := range slices.Backward(p.links) {
		err = errors.Join(err, l.Close())
	}
	p.links = nil
	return err
}

func (p *programs) close() error {
	if p == nil || p.collection == nil {
		return nil
	}
	defer p.collection.Close()
	return p.detach()
}

// finishBPF reports what the programs have not: the last sums, and the waits under way.
func (t *Tracer) finishBPF() error {
	var before, after map[uint64]thread
	var since, untracked uint64
	variables := t.kernel.collection.Variables
	if err := errors.Join(variables["since"].Get(&since), variables["untracked"].Get(&untracked)); err != nil {
		return err
	}
	if untracked > 0 {
		t.notice("the target had more than %d threads at one time, so the waits of some are missing.", spareThreads)
	}
	// The stacks are taken while the programs still run, to tell who has moved meanwhile.
	before, _ = t.kernel.threads() // A map that keeps changing gives only some, and the others get no stack.
	stacks := map[uint64]record.Sample{}
	for address, th := range before {
		if th.Left == 0 || th.Report.TID == 0 {
			continue
		}
		if s, blocked := t.look(threadID{th.Report.PID, th.Report.TID}); blocked {
			s.UserStack = slices.Clone(s.UserStack)
			stacks[address] = s
		}
	}
	if err := t.kernel.setSince(stopped); err != nil {
		return err
	}
	monotonic := clock(unix.CLOCK_MONOTONIC)
	end := t.now()
	err := errors.Join(t.kernel.detach(), t.list.Disable(), t.drain())
	if err != nil {
		return err
	}
	if after, err = t.kernel.threads(); err != nil {
		return fmt.Errorf("cannot read the last waits: %w", err)
	}
	for address, th := range after {
		s := stacks[address]
		if th.Left != before[address].Left {
			s = record.Sample{}
		}
		last := th.reportAt(since, monotonic)
		s.Stamp = threadID{last.PID, last.TID}.stamp(end)
		if s.Raw, err = binary.Append(nil, binary.NativeEndian, last); err != nil {
			return err
		}
		if err := t.note(noteReport, s); err != nil {
			return err
		}
	}
	return t.mark(noteEnd, end)
}

// stopped, as the time of the start, makes the programs leave every thread as it is.
const stopped = 1<<64 - 1

// reportAt returns the report that a thread would send if it resumed at a time.
func (th thread) reportAt(since, now uint64) report {
	r := th.Report
	r.Waited, r.Queued = 0, 0
	left := max(th.Left, since)
	if th.Left == 0 || left > now {
		return r
	}
	woken := now
	if state := waits.State(r.State); th.Woken > left && state != waits.Preempted && state != waits.Runnable {
		woken = min(th.Woken, now)
	} else {
		r.Waker = 0
	}
	r.Waited, r.Queued = woken-left, now-woken
	return r
}
