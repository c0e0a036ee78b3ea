package export

import (
	"cmp"
	"errors"
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/moments"
	labels "github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// A track is a thread that has samples.
type track struct {
	thread  *machine.Thread
	list    int      // of its samples, and of its waits
	cgroups []string // that its samples were taken in
}

// name returns the thread's name, followed by its cgroups if they are known.
func (t *track) name() string {
	if len(t.cgroups) == 0 {
		return safe.Text(t.thread.Comm)
	}
	return safe.Text(t.thread.Comm + " (" + strings.Join(t.cgroups, ", ") + ")")
}

func (t *track) addCgroup(c *aggregate.Context) {
	if path, ok := c.Labels.Get(labels.Cgroup); ok && !slices.Contains(t.cgroups, path) {
		t.cgroups = append(t.cgroups, path)
	}
}

// byThread is the samples and the waits, in a list for each thread.
type byThread struct {
	profile        *aggregate.Profile
	samples, waits moments.Store

	threads int
	lists   []int     // by context
	firsts  []arrival // by context: its earliest sample
	count   uint64    // of the samples
	periods float64   // their sum

	start, end uint64 // the times of the first sample or wait, and of the last sample
	waited     bool
}

// An arrival orders samples by time, and those of one time as they came.
type arrival struct {
	time   uint64
	number uint64 // from 1
}

func newByThread(p *aggregate.Profile) *byThread {
	b := &byThread{profile: p, firsts: make([]arrival, len(p.Contexts))}
	b.samples.ByTime = true
	lists := map[*machine.Thread]int{}
	for _, c := range p.Contexts {
		if _, known := lists[c.Thread]; !known {
			lists[c.Thread] = len(lists)
		}
		b.lists = append(b.lists, lists[c.Thread])
	}
	b.threads = len(lists)
	return b
}

func (b *byThread) context(m moments.Moment) *aggregate.Context {
	return &b.profile.Contexts[b.profile.Cells[m.Cell].Context]
}

func (b *byThread) list(m moments.Moment) int { return b.lists[b.profile.Cells[m.Cell].Context] }

// fill takes in a recording's moments. It settles the interval.
func (b *byThread) fill(log *moments.Log, r *Recording) error {
	b.samples.Notice, b.waits.Notice = log.Notice(), log.Notice()
	if slices.ContainsFunc(b.profile.Contexts, func(c aggregate.Context) bool { return c.Wait }) && r.SampleWaits {
		b.resample(log, r)
	} else {
		b.split(log, r)
	}
	b.samples.Finish()
	b.waits.Finish()
	if err := log.Err(); err != nil {
		return err
	}
	for list := range b.threads {
		for wait := range b.waits.All(list) {
			b.start = min(b.start, startOf(wait))
			break
		}
	}
	return nil
}

func (b *byThread) split(log *moments.Log, r *Recording) {
	for m := range log.All() {
		if b.context(m).Wait {
			b.addWait(m)
		} else {
			b.addSample(m)
		}
	}
	if r.Clock {
		r.interval = b.periods / float64(max(1, b.count))
	}
}

func (b *byThread) addSample(m moments.Moment) {
	context := b.profile.Cells[m.Cell].Context
	b.samples.Add(b.lists[context], m)
	b.count++
	b.periods += float64(m.Period)
	if first := &b.firsts[context]; first.number == 0 || m.Time < first.time {
		*first = arrival{m.Time, b.count}
	}
	if b.count == 1 || m.Time < b.start {
		b.start = m.Time
	}
	b.end = max(b.end, m.Time)
}

func (b *byThread) addWait(m moments.Moment) {
	b.waits.Add(b.list(m), m)
	b.waited = true
}

// tracks returns the threads in the order of their first samples.
func (b *byThread) tracks() (all []track) {
	var contexts []int
	for i, first := range b.firsts {
		if first.number > 0 {
			contexts = append(contexts, i)
		}
	}
	slices.SortFunc(contexts, func(i, j int) int {
		return cmp.Or(cmp.Compare(b.firsts[i].time, b.firsts[j].time), cmp.Compare(b.firsts[i].number, b.firsts[j].number))
	})
	places := slices.Repeat([]int{-1}, b.threads)
	for _, i := range contexts {
		c, list := &b.profile.Contexts[i], b.lists[i]
		if places[list] < 0 {
			places[list] = len(all)
			all = append(all, track{thread: c.Thread, list: list})
		}
		all[places[list]].addCgroup(c)
	}
	return all
}

// gaps yields the times between two samples of a thread, other than 0.
func (b *byThread) gaps() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for list := range b.threads {
			previous := b.end
			for m := range b.samples.All(list) {
				if m.Time > previous && !yield(m.Time-previous) {
					return
				}
				previous = m.Time
			}
		}
	}
}

// medianGap returns the usual time between two samples of a thread. So as not to keep the
// gaps, it counts them by their leading bits, and then those that share the median's by the next.
func (b *byThread) medianGap() (median uint64, ok bool) {
	const digitBits = 14
	counts := make([]int, 1<<digitBits)
	rank := -1
	for unknown := bits.Len64(b.end - b.start); unknown > 0; {
		below := max(0, unknown-digitBits)
		clear(counts)
		total := 0
		for gap := range b.gaps() {
			if gap>>unknown == median>>unknown {
				counts[(gap-median)>>below]++
				total++
			}
		}
		if rank < 0 {
			rank = total / 2
		}
		if rank >= total {
			return 0, false
		}
		for digit := 0; rank >= counts[digit]; digit++ {
			rank -= counts[digit]
			median += 1 << below
		}
		unknown = below
	}
	return median, median > 0
}

func (b *byThread) err() error { return cmp.Or(b.samples.Err(), b.waits.Err()) }

func (b *byThread) close() error { return errors.Join(b.samples.Close(), b.waits.Close()) }
