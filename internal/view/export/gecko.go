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

	functions []aggregate.Function
	byFrame   []int32  // the index of each frame's function
	names     [][]byte // by function, as JSON
	stacks    []int32  // by cell: its row in the stack table of its thread, plus one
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

// openTable starts the member of a thread that has a table, given its columns.
func (g *gecko) openTable(name, columns string) {
	schema := map[string]int{}
	for i, column := range strings.Fields(columns) {
		schema[column] = i
	}
	g.text(`,"` + name + `":{"schema":`)
	g.bytes(encode(g, schema))
	g.text(`,"data":[`)
}

// table writes a table as it goes, given a way to append each row's cells.
func (g *gecko) table(name, columns string, rows int, appendCells func(row []byte, i int) []byte) {
	g.openTable(name, columns)
	for i := range rows {
		row := openRow(g.out.AvailableBuffer(), i)
		g.bytes(append(appendCells(row, i), ']'))
	}
	g.text("]}")
}

// madeTable writes a table whose rows are text already.
func (g *gecko) madeTable(name, columns string, rows []byte) {
	g.openTable(name, columns)
	g.bytes(rows)
	g.text("]}")
}

func openRow(text []byte, index int) []byte {
	if index > 0 {
		text = append(text, ',')
	}
	return append(text, '[')
}

func (g *gecko) thread(t *threadTables) {
	head := encode(g, geckoThread{
		Name: t.name(), ProcessName: safe.Text(t.thread.Process.Comm), ProcessType: "default",
		PID: t.thread.PID, TID: t.thread.TID,
	})
	g.text(strings.TrimSuffix(string(head), "}"))
	if len(g.waits) == 0 {
		g.markers(nil, 0)
	}
	g.table("samples", "stack time eventDelay threadCPUDelta", len(t.moments), func(row []byte, i int) []byte {
		return g.appendSample(row, g.moments[t.moments[i]])
	})
	var states []string
	if len(g.waits) > 0 { // Their names follow those of the frames, which the samples have brought.
		states = g.markers(g.waits[t.thread], len(t.functions))
	}
	const frameColumns = "location relevantForJS innerWindowID implementation optimizations line column category subcategory"
	g.madeTable("frameTable", frameColumns, t.frames)
	g.madeTable("stackTable", "prefix frame", t.stacks)
	g.text(`,"stringTable":[`)
	for i, function := range t.functions {
		g.separate(i)
		g.bytes(g.name(function))
	}
	for i, state := range states {
		g.separate(len(t.functions) + i)
		g.bytes(encode(g, state))
	}
	g.text("]}")
}

func (g *gecko) appendSample(row []byte, m aggregate.Moment) []byte {
	row = append(strconv.AppendInt(row, int64(g.stacks[m.Cell]-1), 10), ',')
	row = g.appendTime(row, m.Time)
	if !g.clock {
		return append(row, ",0,null"...)
	}
	return strconv.AppendUint(append(row, ",0,"...), m.Period, 10)
}

func (g *gecko) appendTime(row []byte, time uint64) []byte {
	return strconv.AppendFloat(row, float64(time-min(g.start, time))/millisecond, 'f', -1, 64)
}

func (g *gecko) name(function int32) []byte {
	if g.names[function] == nil {
		f := g.functions[function]
		g.names[function] = encode(g, label(f)+" (in "+safe.Text(f.Object)+")")
	}
	return g.names[function]
}
