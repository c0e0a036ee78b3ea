package export

import (
	"bufio"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// gecko writes the threads of a profile. Each has tables of its own, whose rows are arrays of numbers.
type gecko struct {
	out     *bufio.Writer // keeps its first error, for Flush to return
	err     error         // of encoding
	moments []aggregate.Moment
	clock   bool   // periods are CPU time
	start   uint64 // the time from which the others count

	profile *aggregate.Profile
	waits   map[*machine.Thread][]aggregate.Moment

	paths aggregate.Paths
	ends  []int32  // by cell: its step
	names [][]byte // by function, as JSON

	// The rows of the thread that is being written.
	stacks rows // of steps
	frames rows // of functions
}

// rows numbers some of the ids below a bound, in the order that they are added.
type rows struct {
	ids  []int32
	byID []int32 // the row plus one, or 0
}

func (r *rows) add(id int32) {
	r.ids = append(r.ids, id)
	r.byID[id] = int32(len(r.ids))
}

func (r *rows) has(id int32) bool { return r.byID[id] != 0 }
func (r *rows) of(id int32) int64 { return int64(r.byID[id] - 1) }

func (r *rows) clear() {
	for _, id := range r.ids {
		r.byID[id] = 0
	}
	r.ids = r.ids[:0]
}

func (g *gecko) addPaths(p *aggregate.Profile) {
	g.ends = g.paths.Add(p, false)
	g.names = make([][]byte, len(g.paths.Functions))
	g.stacks.byID = make([]int32, len(g.paths.Steps))
	g.frames.byID = make([]int32, len(g.paths.Functions))
}

func (g *gecko) text(text string)  { _, _ = g.out.WriteString(text) }
func (g *gecko) bytes(text []byte) { _, _ = g.out.Write(text) }

// separate writes the comma before any item of a list but the first.
func (g *gecko) separate(index int) {
	if index > 0 {
		g.text(",")
	}
}

func encode[T any](g *gecko, value T) []byte {
	text, err := json.Marshal(value)
	if g.err == nil {
		g.err = err
	}
	return text
}

// table writes the member of a thread that has a table, given its columns and a way to append each row's cells.
func (g *gecko) table(name, columns string, rows int, appendCells func(row []byte, i int) []byte) {
	schema := map[string]int{}
	for i, column := range strings.Fields(columns) {
		schema[column] = i
	}
	g.text(`,"` + name + `":{"schema":`)
	g.bytes(encode(g, schema))
	g.text(`,"data":[`)
	for i := range rows {
		row := g.out.AvailableBuffer()
		if i > 0 {
			row = append(row, ',')
		}
		g.bytes(append(appendCells(append(row, '['), i), ']'))
	}
	g.text("]}")
}

func (g *gecko) thread(t track) {
	head := encode(g, geckoThread{
		Name: t.name(), ProcessName: safe.Text(t.thread.Process.Comm), ProcessType: "default",
		PID: t.thread.PID, TID: t.thread.TID,
	})
	g.text(strings.TrimSuffix(string(head), "}"))
	g.stacks.clear()
	g.frames.clear()
	if len(g.waits) == 0 {
		g.markers(nil)
	}
	g.table("samples", "stack time eventDelay threadCPUDelta", len(t.moments), func(row []byte, i int) []byte {
		return g.appendSample(row, g.moments[t.moments[i]])
	})
	var states []string
	if len(g.waits) > 0 { // Their names follow those of the frames, which the samples have brought.
		states = g.markers(g.waits[t.thread])
	}
	const frameColumns = "location relevantForJS innerWindowID implementation optimizations line column category subcategory"
	g.table("frameTable", frameColumns, len(g.frames.ids), g.appendFrame)
	g.table("stackTable", "prefix frame", len(g.stacks.ids), g.appendStack)
	g.text(`,"stringTable":[`)
	for i, function := range g.frames.ids {
		g.separate(i)
		g.bytes(g.name(function))
	}
	for i, state := range states {
		g.separate(len(g.frames.ids) + i)
		g.bytes(encode(g, state))
	}
	g.text("]}")
}

func (g *gecko) appendSample(row []byte, m aggregate.Moment) []byte {
	step := g.ends[m.Cell]
	g.addStack(step)
	row = append(strconv.AppendInt(row, g.stacks.of(step), 10), ',')
	row = g.appendTime(row, m.Time)
	if !g.clock {
		return append(row, ",0,null"...)
	}
	return strconv.AppendUint(append(row, ",0,"...), m.Period, 10)
}

func (g *gecko) appendTime(row []byte, time uint64) []byte {
	return strconv.AppendFloat(row, float64(time-min(g.start, time))/millisecond, 'f', -1, 64)
}

// addStack gives a step a row, after those of its callers.
func (g *gecko) addStack(id int32) {
	if id < 0 || g.stacks.has(id) {
		return
	}
	step := g.paths.Steps[id]
	g.addStack(step.Caller)
	if !g.frames.has(step.Function) {
		g.frames.add(step.Function)
	}
	g.stacks.add(id)
}

// appendFrame relies on the strings being in the order of the frames.
func (g *gecko) appendFrame(row []byte, i int) []byte {
	row = append(strconv.AppendInt(row, int64(i), 10), ",false,0,null,null,null,null,"...)
	kind := g.paths.Functions[g.frames.ids[i]].Kind
	return append(strconv.AppendInt(row, int64(kind), 10), ",0"...)
}

func (g *gecko) appendStack(row []byte, i int) []byte {
	step := g.paths.Steps[g.stacks.ids[i]]
	if step.Caller < 0 {
		row = append(row, "null"...)
	} else {
		row = strconv.AppendInt(row, g.stacks.of(step.Caller), 10)
	}
	return strconv.AppendInt(append(row, ','), g.frames.of(step.Function), 10)
}

func (g *gecko) name(function int32) []byte {
	if g.names[function] == nil {
		f := g.paths.Functions[function]
		g.names[function] = encode(g, label(f)+" (in "+safe.Text(f.Object)+")")
	}
	return g.names[function]
}
