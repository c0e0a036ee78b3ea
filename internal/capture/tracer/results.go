package tracer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/record"
)

// now reads the clock that the programs use, and that the recording must use too.
func now() uint64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // It cannot fail for this clock.
	return uint64(t.Nano())
}

func newSample(pid, tid int32, time uint64, data []byte) record.Sample {
	return record.Sample{Stamp: record.Stamp{PID: pid, TID: tid, Time: time}, Mode: record.ModeUser, Period: 1, Raw: data}
}

// openFiles describes the descriptors of processes. One that cannot be read stays unnamed.
func openFiles(pids []int) (samples []record.Sample) {
	for _, pid := range pids {
		folder := "/proc/" + strconv.Itoa(pid)
		entries, _ := os.ReadDir(folder + "/fd")
		for _, entry := range entries {
			time := now()
			fd, _ := strconv.Atoi(entry.Name())
			file, err := os.Readlink(folder + "/fd/" + entry.Name())
			if err == nil {
				data := syscalls.AppendInherited(nil, fd, file, closesOnExec(folder+"/fdinfo/"+entry.Name()))
				samples = append(samples, newSample(int32(pid), int32(pid), time, data))
			}
		}
	}
	return samples
}

// closesOnExec reports true in doubt, since a name that outlives its descriptor would be wrong.
func closesOnExec(info string) bool {
	text, _ := os.ReadFile(info)
	_, rest, _ := strings.Cut(string(text), "flags:")
	rest, _, _ = strings.Cut(rest, "\n")
	flags, err := strconv.ParseUint(strings.TrimSpace(rest), 8, 64)
	return err != nil || flags&unix.O_CLOEXEC != 0
}

// unfinished returns a sample for each call that is under way. Its duration is that so far.
func (t *Tracer) unfinished() (samples []record.Sample, err error) {
	var losses uint32
	if err := t.objects.Variables["losses"].Get(&losses); err != nil {
		return nil, err
	}
	time := now()
	var key uint64
	var found task
	seen := map[uint64]bool{} // The walk starts again if a task ends meanwhile.
	tasks := t.objects.Maps["tasks"].Iterate()
	for tasks.Next(&key, &found) {
		if found.Phase != inCall || seen[key] {
			continue
		}
		seen[key] = true
		call := found.Call
		call.State = syscalls.Unfinished
		call.Duration = time - min(time, found.Start)
		call.Result = 0
		call.Losses = losses
		call.Partial = t.partial
		var copies []byte
		if stashed, _ := t.objects.Maps["stash"].LookupBytes(key); stashed != nil {
			copies = stashed[syscalls.HeaderSize:][:binary.NativeEndian.Uint16(stashed[2:])]
		}
		samples = append(samples, newSample(int32(found.IDs>>32), int32(found.IDs), time, call.Append(nil, copies)))
	}
	sorting.Stable(samples, func(a, b record.Sample) int { return cmp.Compare(a.TID, b.TID) })
	return samples, tasks.Err()
}

// Summary returns what a tracer with [Options.Sums] has summed.
func (t *Tracer) Summary() (syscalls.Summary, error) {
	type entry struct {
		key sumKey
		sum sum
	}
	var entries []*entry
	sums := t.objects.Maps["sums"].Iterate()
	for e := new(entry); sums.Next(&e.key, &e.sum); e = new(entry) {
		entries = append(entries, e)
	}
	// An exec renames a thread, so the latest name counts.
	sorting.Stable(entries, func(a, b *entry) int { return cmp.Compare(a.sum.Since, b.sum.Since) })
	summary := syscalls.Summary{}
	for _, e := range entries {
		call := t.table.Spec(e.key.Number, e.key.Compat != 0)
		*summary.Sum(e.key.TID, unix.ByteSliceToString(e.sum.Comm[:]), call) = e.sum.Sum
	}
	return summary, sums.Err()
}

// Gaps tells what the programs have missed, other than the samples that a ring had no room for.
func (t *Tracer) Gaps() (gaps []string, err error) {
	var untraced, unsummed uint32
	err = errors.Join(t.objects.Variables["untraced"].Get(&untraced), t.objects.Variables["unsummed"].Get(&unsummed))
	if untraced > 0 {
		gaps = append(gaps, fmt.Sprintf("some threads were not traced: there is room for %d",
			t.objects.Maps["tasks"].MaxEntries()))
	}
	if unsummed > 0 {
		gaps = append(gaps, fmt.Sprintf("the summary lacks %d calls: it has room for %d rows. With -S there is no limit",
			unsummed, t.objects.Maps["sums"].MaxEntries()))
	}
	var skipped uint64
	for _, program := range t.objects.Programs {
		if stats, err := program.Stats(); err == nil { // A kernel that does not count these never skips.
			skipped += stats.RecursionMisses
		}
	}
	if skipped > 0 {
		gaps = append(gaps, fmt.Sprintf("the kernel skipped the BPF programs %d times, in any task, so calls may be missing",
			skipped))
	}
	return gaps, err
}
