package export

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/parallel"
	labels "github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// The Firefox Profiler upgrades every older version of the Gecko format as it loads.
const geckoVersion = 24

type geckoMeta struct {
	Version         int             `json:"version"`
	Product         string          `json:"product"`
	Interval        float64         `json:"interval"`
	StartTime       float64         `json:"startTime"`
	ShutdownTime    *float64        `json:"shutdownTime"`
	ProcessType     int             `json:"processType"`
	Stackwalk       int             `json:"stackwalk"`
	Presymbolicated bool            `json:"presymbolicated"`
	Categories      []geckoCategory `json:"categories"`
	MarkerSchema    json.RawMessage `json:"markerSchema"`
	SampleUnits     *geckoUnits     `json:"sampleUnits,omitempty"`
}

// Without units, the profiler takes the samples to have no CPU time.
type geckoUnits struct {
	Time       string `json:"time"`
	EventDelay string `json:"eventDelay"`
	CPU        string `json:"threadCPUDelta"`
}

type geckoCategory struct {
	Name          string   `json:"name"`
	Color         string   `json:"color"`
	Subcategories []string `json:"subcategories"`
}

// geckoThread is what comes before a thread's tables.
type geckoThread struct {
	Name           string   `json:"name"`
	ProcessName    string   `json:"processName"`
	ProcessType    string   `json:"processType"`
	PID            int32    `json:"pid"`
	TID            int32    `json:"tid"`
	RegisterTime   float64  `json:"registerTime"`
	UnregisterTime *float64 `json:"unregisterTime"`
}

// Recording is what the Firefox Profiler is told besides the samples.
type Recording struct {
	Title string
	Epoch uint64 // added to a sample's time, it gives nanoseconds since 1970; 0 if unknown
	// Interval is the nanoseconds that a sample stands for, by which the profiler turns counts
	// into times. It is 0 unless the event is a clock; the median gap between a thread's samples then serves.
	Interval float64
	// SampleWaits makes samples of the waits among the moments. Otherwise they are only markers.
	SampleWaits bool
}

const millisecond = 1e6

// Firefox writes the samples of one event in the Gecko profile format, thread by thread as it
// goes. The contexts need their threads. It puts the moments in the order of their times.
func Firefox(w io.Writer, p *aggregate.Profile, moments []aggregate.Moment, r Recording) error {
	moments, waits := splitWaits(p, moments, &r)
	byTime := func(a, b aggregate.Moment) int { return cmp.Compare(a.Time, b.Time) }
	if !slices.IsSortedFunc(moments, byTime) {
		slices.SortStableFunc(moments, byTime)
	}
	g := &gecko{out: bufio.NewWriterSize(w, 256<<10), moments: moments, clock: r.Interval > 0}
	g.profile, g.waits = p, waits
	if len(moments) > 0 {
		g.start = moments[0].Time
	}
	for _, own := range waits {
		g.start = min(g.start, startOf(own[0]))
	}
	var threads []track
	parallel.Do(func() { g.functions, g.byFrame = p.Functions() }, func() { threads = tracks(p, moments) })
	g.names = make([][]byte, len(g.functions))
	g.stacks = make([]int32, len(p.Cells))

	g.text(`{"meta":`)
	meta := describe(r, moments, threads)
	if slices.ContainsFunc(g.functions, func(f aggregate.Function) bool { return f.Kind == stack.Interpreted }) {
		meta.Categories = append(meta.Categories, geckoCategory{"Interpreted", "lightblue", []string{"Other"}})
	}
	if r.Epoch != 0 && len(moments) > 0 {
		meta.StartTime = float64(r.Epoch+g.start) / millisecond
	}
	if len(waits) > 0 {
		meta.MarkerSchema = json.RawMessage(waitSchema)
	}
	g.bytes(encode(g, meta))
	g.text(`,"threads":[`)
	if err := g.threads(threads); err != nil {
		return err
	}
	g.text(`],"libs":[],"processes":[],"pausedRanges":[]}` + "\n")
	return errors.Join(g.err, g.out.Flush())
}

// A track is one thread's samples, as indexes into the moments.
type track struct {
	thread  *machine.Thread
	moments []int32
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

// tracks returns the threads in the order of their first samples.
func tracks(p *aggregate.Profile, moments []aggregate.Moment) (all []track) {
	places := map[*machine.Thread]int{}
	byContext := slices.Repeat([]int{-1}, len(p.Contexts))
	for i, m := range moments {
		context := p.Cells[m.Cell].Context
		if byContext[context] < 0 {
			thread := p.Contexts[context].Thread
			if _, known := places[thread]; !known {
				places[thread] = len(all)
				all = append(all, track{thread: thread})
			}
			byContext[context] = places[thread]
			all[places[thread]].addCgroup(&p.Contexts[context])
		}
		t := &all[byContext[context]]
		t.moments = grow.Append(t.moments, int32(i))
	}
	return all
}

func describe(r Recording, moments []aggregate.Moment, threads []track) geckoMeta {
	meta := geckoMeta{Version: geckoVersion, Product: r.Title, Interval: 1, Stackwalk: 1, Presymbolicated: true}
	meta.MarkerSchema = json.RawMessage("[]")
	// In the order of the kinds of frame. The profiler takes the grey one for its default.
	for _, c := range [][2]string{
		{"User", "yellow"}, {"Kernel", "blue"}, {"JIT", "green"},
		{"BPF", "purple"}, {"Inlined", "orange"}, {"Other", "grey"},
	} {
		meta.Categories = append(meta.Categories, geckoCategory{c[0], c[1], []string{"Other"}})
	}
	if r.Interval > 0 {
		meta.Interval = r.Interval / millisecond
		meta.SampleUnits = &geckoUnits{Time: "ms", EventDelay: "ms", CPU: "ns"}
	} else if gap, ok := medianGap(moments, threads); ok {
		meta.Interval = float64(gap) / millisecond
	}
	return meta
}

// medianGap returns the usual time between two samples of a thread.
func medianGap(moments []aggregate.Moment, threads []track) (uint64, bool) {
	var gaps []uint64
	for _, t := range threads {
		for i := 1; i < len(t.moments); i++ {
			if gap := moments[t.moments[i]].Time - moments[t.moments[i-1]].Time; gap > 0 {
				gaps = append(gaps, gap)
			}
		}
	}
	if len(gaps) == 0 {
		return 0, false
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/2], true
}
