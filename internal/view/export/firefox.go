package export

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// The Firefox Profiler upgrades every older version of the Gecko format as it loads.
const geckoVersion = 24

type geckoProfile struct {
	Meta         geckoMeta      `json:"meta"`
	Threads      []*geckoThread `json:"threads"`
	Libs         [0]int         `json:"libs"`
	Processes    [0]int         `json:"processes"`
	PausedRanges [0]int         `json:"pausedRanges"`
}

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
	MarkerSchema    [0]int          `json:"markerSchema"`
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

type geckoThread struct {
	Name           string     `json:"name"`
	ProcessName    string     `json:"processName"`
	ProcessType    string     `json:"processType"`
	PID            int32      `json:"pid"`
	TID            int32      `json:"tid"`
	RegisterTime   float64    `json:"registerTime"`
	UnregisterTime *float64   `json:"unregisterTime"`
	Markers        geckoTable `json:"markers"`
	Samples        geckoTable `json:"samples"`
	Frames         geckoTable `json:"frameTable"`
	Stacks         geckoTable `json:"stackTable"`
	Strings        []string   `json:"stringTable"`

	frames, stacks map[int32]int // by function, and by step
	previous       uint64        // the time of its latest sample
}

// A geckoTable has rows of numbers and nulls, in the order of its schema.
type geckoTable struct {
	Schema map[string]int    `json:"schema"`
	Data   []json.RawMessage `json:"data"`
}

func newTable(columns string) geckoTable {
	t := geckoTable{Schema: map[string]int{}, Data: []json.RawMessage{}}
	for i, name := range strings.Fields(columns) {
		t.Schema[name] = i
	}
	return t
}

func (t *geckoTable) add(cells ...string) int {
	t.Data = append(t.Data, json.RawMessage("["+strings.Join(cells, ",")+"]"))
	return len(t.Data) - 1
}

// Recording is what the Firefox Profiler is told besides the samples.
type Recording struct {
	Title string
	Epoch uint64 // added to a sample's time, it gives nanoseconds since 1970; 0 if unknown
	// Interval is the nanoseconds that a sample stands for, by which the profiler turns counts
	// into times. It is 0 unless the event is a clock; the median gap between a thread's samples then serves.
	Interval float64
}

// Firefox writes the samples of one event in the Gecko profile format. The contexts
// need their threads.
func Firefox(w io.Writer, p *aggregate.Profile, moments []aggregate.Moment, r Recording) error {
	const millisecond = 1e6
	out := geckoProfile{Threads: []*geckoThread{}, Meta: geckoMeta{
		Version: geckoVersion, Product: r.Title, Interval: 1, Stackwalk: 1, Presymbolicated: true,
	}}
	// In the order of the kinds of frame. The profiler takes the grey one for its default.
	for _, c := range [][2]string{
		{"User", "yellow"}, {"Kernel", "blue"}, {"JIT", "green"},
		{"BPF", "purple"}, {"Inlined", "orange"}, {"Other", "grey"},
	} {
		out.Meta.Categories = append(out.Meta.Categories, geckoCategory{c[0], c[1], []string{"Other"}})
	}
	var paths aggregate.Paths
	ends := paths.Add(p, false)
	moments = slices.Clone(moments)
	slices.SortStableFunc(moments, func(a, b aggregate.Moment) int { return cmp.Compare(a.Time, b.Time) })
	threads := map[*machine.Thread]*geckoThread{}
	var gaps []uint64
	for _, m := range moments {
		thread := p.Contexts[p.Cells[m.Cell].Context].Thread
		t := threads[thread]
		if t == nil {
			t = newThread(thread)
			threads[thread] = t
			out.Threads = append(out.Threads, t)
		} else if m.Time > t.previous {
			gaps = append(gaps, m.Time-t.previous)
		}
		t.previous = m.Time
		at := strconv.FormatFloat(float64(m.Time-moments[0].Time)/millisecond, 'f', -1, 64)
		cpu := "null"
		if r.Interval > 0 {
			cpu = strconv.FormatUint(m.Period, 10)
		}
		t.Samples.add(strconv.Itoa(t.stack(&paths, ends[m.Cell])), at, "0", cpu)
	}
	if r.Interval > 0 {
		out.Meta.Interval = r.Interval / millisecond
		out.Meta.SampleUnits = &geckoUnits{Time: "ms", EventDelay: "ms", CPU: "ns"}
	} else if len(gaps) > 0 {
		slices.Sort(gaps)
		out.Meta.Interval = float64(gaps[len(gaps)/2]) / millisecond
	}
	if r.Epoch != 0 && len(moments) > 0 {
		out.Meta.StartTime = float64(r.Epoch+moments[0].Time) / millisecond
	}
	return json.NewEncoder(w).Encode(out)
}

func newThread(t *machine.Thread) *geckoThread {
	return &geckoThread{
		Name: safe.Text(t.Comm), ProcessName: safe.Text(t.Process.Comm), ProcessType: "default", PID: t.PID, TID: t.TID,
		Markers: newTable("name startTime endTime phase category data"),
		Samples: newTable("stack time eventDelay threadCPUDelta"),
		Frames:  newTable("location relevantForJS innerWindowID implementation optimizations line column category subcategory"),
		Stacks:  newTable("prefix frame"),
		frames:  map[int32]int{}, stacks: map[int32]int{},
	}
}

// stack returns a step's row in the thread's own table, where a caller precedes its callees.
func (t *geckoThread) stack(paths *aggregate.Paths, id int32) int {
	if row, ok := t.stacks[id]; ok {
		return row
	}
	step, prefix := paths.Steps[id], "null"
	if step.Caller >= 0 {
		prefix = strconv.Itoa(t.stack(paths, step.Caller))
	}
	frame, ok := t.frames[step.Function]
	if !ok {
		f := paths.Functions[step.Function]
		frame = t.Frames.add(strconv.Itoa(len(t.Strings)), "false", "0", "null", "null", "null", "null", strconv.Itoa(int(f.Kind)), "0")
		t.frames[step.Function], t.Strings = frame, append(t.Strings, label(f)+" (in "+safe.Text(f.Object)+")")
	}
	t.stacks[id] = t.Stacks.add(prefix, strconv.Itoa(frame))
	return t.stacks[id]
}
