package export

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/moments"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/stack"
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
	Clock bool   // the periods are nanoseconds
	// SampleWaits makes samples of the waits among the moments. Otherwise they are only markers.
	SampleWaits bool

	// interval is the nanoseconds that a sample stands for, by which the profiler turns counts
	// into times. It is 0 unless the event is a clock; the median gap between a thread's samples then serves.
	interval float64
}

const millisecond = 1e6

// Firefox writes the samples of one event in the Gecko profile format, thread by thread as it
// goes. The contexts need their threads.
func Firefox(w io.Writer, p *aggregate.Profile, log *moments.Log, r Recording) (err error) {
	g := &gecko{out: bufio.NewWriterSize(w, 256<<10), byThread: newByThread(p)}
	defer func() { err = errors.Join(err, g.close()) }()
	parallel.Do(func() { g.functions, g.byFrame = p.Functions() }, func() { err = g.fill(log, &r) })
	if err != nil {
		return err
	}
	g.clock = r.interval > 0
	g.names = make([][]byte, len(g.functions))
	g.stacks = make([]int32, len(p.Cells))

	g.text(`{"meta":`)
	meta := g.describe(r)
	if slices.ContainsFunc(g.functions, func(f aggregate.Function) bool { return f.Kind == stack.Interpreted }) {
		meta.Categories = append(meta.Categories, geckoCategory{"Interpreted", "lightblue", []string{"Other"}})
	}
	if r.Epoch != 0 && g.count > 0 {
		meta.StartTime = float64(r.Epoch+g.start) / millisecond
	}
	if g.waited {
		meta.MarkerSchema = json.RawMessage(waitSchema)
	}
	g.bytes(encode(g, meta))
	g.text(`,"threads":[`)
	if err := g.writeThreads(g.tracks()); err != nil {
		return err
	}
	g.text(`],"libs":[],"processes":[],"pausedRanges":[]}` + "\n")
	return errors.Join(g.encodeErr, g.err(), g.out.Flush())
}

func (g *gecko) describe(r Recording) geckoMeta {
	meta := geckoMeta{Version: geckoVersion, Product: r.Title, Interval: 1, Stackwalk: 1, Presymbolicated: true}
	meta.MarkerSchema = json.RawMessage("[]")
	// In the order of the kinds of frame. The profiler takes the grey one for its default.
	for _, c := range [][2]string{
		{"User", "yellow"}, {"Kernel", "blue"}, {"JIT", "green"},
		{"BPF", "purple"}, {"Inlined", "orange"}, {"Other", "grey"},
	} {
		meta.Categories = append(meta.Categories, geckoCategory{c[0], c[1], []string{"Other"}})
	}
	if r.interval > 0 {
		meta.Interval = r.interval / millisecond
		meta.SampleUnits = &geckoUnits{Time: "ms", EventDelay: "ms", CPU: "ns"}
	} else if gap, ok := g.medianGap(); ok {
		meta.Interval = float64(gap) / millisecond
	}
	return meta
}
