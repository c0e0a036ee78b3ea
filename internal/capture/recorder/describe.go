package recorder

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/text/advice"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Start describes what is already running, and then starts sampling unless that
// waits for an exec or for Enable. Metadata has been flowing since Open, so
// whatever changes while /proc is read is in one account or in both.
func (r *Recorder) Start(sink Sink) error {
	r.sink = sink
	if r.waits != nil || r.unwindsSamples() {
		r.unwinding = startUnwinding(sink, r.layout, r.stored, r.Probes(), r.joiner(), r.openLanguages())
		r.sink = r.unwinding
	}
	if err := r.locked(r.describeEvents, r.describeKernel, r.startWaits); err != nil {
		return err
	}
	r.trackCode()
	r.startCapture()
	finishInit := func() error { return r.write(new(record.FinishedInit)) }
	if err := r.locked(r.describeTasks, r.describeCgroups, finishInit, r.round); err != nil {
		return err
	}
	if r.unwinding != nil && !r.options.Held {
		r.unwinding.wait() // The readers of languages now know what runs, and miss no first samples.
	}
	if r.options.Feed != nil {
		return r.startFeed()
	}
	if r.options.Paused {
		return nil
	}
	if r.options.Held {
		return r.enableWaits()
	}
	return r.Enable()
}

func (r *Recorder) unwindsSamples() bool {
	return slices.ContainsFunc(r.events, func(e Event) bool { return e.Spec.CallGraph == Unwound })
}

// Probes returns those with which to follow the recording's records.
func (r *Recorder) Probes() machine.Probes { return synth.Probes(r.options.Cgroups) }

func (r *Recorder) noteMapping(m *record.Mmap) {
	r.buildIDs.addMapping(m)
	if r.options.Mapped != nil {
		r.options.Mapped(m)
	}
}

// write encodes a record of our own making.
func (r *Recorder) write(rec record.Record) error {
	if m, ok := rec.(*record.Mmap); ok {
		r.noteMapping(m)
	}
	raw, err := r.layout.Encode(rec, r.scratch)
	if err != nil {
		return err
	}
	r.scratch = raw.Body
	return r.sink.WriteRaw(raw)
}

func (r *Recorder) describeEvents() error {
	const entriesPerRecord = 1024
	var entries []record.IDEntry
	for _, e := range r.events {
		rings := make(map[int]int32)
		for _, d := range e.Descriptors {
			ring := d.CPU
			if ring == perf.Any {
				ring = d.Thread
			}
			if _, ok := rings[ring]; !ok {
				rings[ring] = int32(len(rings))
			}
			entry := record.IDEntry{ID: d.ID, Ring: rings[ring], CPU: int32(d.CPU), TID: int32(d.Thread)}
			entries = append(entries, entry)
		}
	}
	for some := range slices.Chunk(entries, entriesPerRecord) {
		if err := r.write(&record.IDIndex{Entries: some}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recorder) samplesKernel() bool {
	return slices.ContainsFunc(r.events, func(e Event) bool { return e.Spec.Attr.Flags&record.FlagExcludeKernel == 0 })
}

func (r *Recorder) describeKernel() error {
	if !r.options.NoBuildIDs {
		kernel, _ := object.KernelBuildID() // a recording does without those that cannot be had
		r.buildIDs.add(record.ModeKernel, synth.KernelName, kernel)
	}
	if !r.samplesKernel() {
		return nil
	}
	mappings, err := r.system.Kernel()
	if err != nil {
		r.notice("kernel samples will have no names: %v", err)
	}
	for _, m := range mappings {
		if err := r.write(m); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recorder) describeTasks() error {
	threads := r.target.Threads
	switch {
	case r.options.Held && threads.Len() > 0:
		return r.describeHeld(threads.Slice()[0])
	case r.options.Undescribed&ExistingTasks != 0:
		return nil
	case threads.Len() == 0:
		return r.writeTasks(r.system.AllProcesses())
	}
	for _, pid := range threads.Processes() {
		if now, err := perf.ProcessThreads(pid); err == nil {
			threads = threads.Union(now)
		}
	}
	return r.writeTasks(r.system.Threads(threads.Slice()))
}

// describeHeld writes what a command's exec will not.
func (r *Recorder) describeHeld(pid int) error {
	// The first samples may come before the exec has named the task. This is perf's name for it.
	err := r.write(&record.Comm{PID: int32(pid), TID: int32(pid), Name: "perf-exec"})
	if err != nil || !r.options.Namespaces {
		return err
	}
	return r.write(r.system.Namespaces(pid, pid))
}

func (r *Recorder) writeTasks(records iter.Seq2[record.Record, error]) error {
	var hidden []error
	for rec, err := range records {
		if errors.Is(err, sys.ErrForeignProc) {
			r.notice("%v. What already runs will have no names.\n%s", err, sys.ForeignProcFix)
		} else if err != nil {
			hidden = append(hidden, err)
		} else if err := r.write(rec); err != nil {
			return err
		}
	}
	fix := "\nTo name them: " + advice.Gain("cap_sys_ptrace")
	if len(hidden) == 1 {
		r.notice("%v. Its samples will have no names.%s", hidden[0], fix)
	} else if len(hidden) > 1 {
		r.notice("%v, nor those of %d more. Their samples will have no names.%s", hidden[0], len(hidden)-1, fix)
	}
	return nil
}

func (r *Recorder) describeCgroups() error {
	if r.options.Cgroups == "" || r.options.Undescribed&ExistingCgroups != 0 {
		return nil
	}
	for rec := range synth.Cgroups(r.options.Cgroups) {
		if err := r.write(rec); err != nil {
			return err
		}
	}
	return nil
}

// maxBuildIDs bounds the table. Files beyond it still have their ids in their mapping records.
const maxBuildIDs = 1 << 15

// buildIDs is the table of the files that were mapped. Mapping records make it, so
// no sample has to be read again.
type buildIDs struct {
	list []record.BuildID
	seen map[[2]string]bool
}

func (b *buildIDs) addMapping(m *record.Mmap) {
	// Given the vDSO here, perf would look for it only in its cache, which we do not fill.
	if !m.Data && m.Path != synth.VDSOName && !strings.HasPrefix(m.Path, synth.KernelName) {
		b.add(m.Mode, m.Path, m.BuildID)
	}
}

func (b *buildIDs) add(mode record.Mode, path string, id []byte) {
	key := [2]string{path, string(id)}
	if len(id) == 0 || b.seen[key] || len(b.list) == maxBuildIDs {
		return
	}
	if b.seen == nil {
		b.seen = make(map[[2]string]bool)
	}
	b.seen[key] = true
	b.list = append(b.list, record.BuildID{Mode: mode, PID: -1, ID: id, Path: path})
}

// BuildIDs returns those of the kernel and of the files that have been mapped so far.
func (r *Recorder) BuildIDs() []record.BuildID { return r.buildIDs.list }
