package export

import (
	"bufio"
	"bytes"
	"encoding/json"
	"iter"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/moments"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// gecko writes the threads of a profile. Each has tables of its own, whose rows are arrays of numbers.
type gecko struct {
	*byThread
	out       *bufio.Writer // keeps its first error, for Flush to return
	encodeErr error
	row       []byte // scratch
	clock     bool   // periods are CPU time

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
	if g.encodeErr == nil {
		g.encodeErr = err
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
func (g *gecko) table(name, columns string, rows iter.Seq[moments.Moment], appendCells func([]byte, moments.Moment) []byte) {
	g.openTable(name, columns)
	written := 0
	for m := range rows {
		g.row = append(appendCells(openRow(g.row[:0], written), m), ']')
		g.bytes(g.row)
		written++
	}
	g.text("]}")
}

func (g *gecko) frameTable(t *threadTables) {
	g.openTable("frameTable", "location relevantForJS innerWindowID implementation optimizations line column category subcategory")
	g.bytes(t.frames)
	g.text("]}")
}

func (g *gecko) stackTable(t *threadTables) {
	g.openTable("stackTable", "prefix frame")
	g.bytes(t.stacks)
	for _, step := range t.later {
		g.row = appendStack(append(g.row[:0], ",["...), step)
		g.bytes(g.row)
	}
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
	if !g.waited {
		g.markers(t.list, 0)
	}
	g.table("samples", "stack time eventDelay threadCPUDelta", g.samples.All(t.list), g.appendSample)
	var states []string
	if g.waited { // Their names follow those of the frames, which the samples have brought.
		states = g.markers(t.list, len(t.functions))
	}
	g.frameTable(t)
	g.stackTable(t)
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

func (g *gecko) appendSample(row []byte, m moments.Moment) []byte {
	row = append(strconv.AppendInt(row, int64(g.stacks[m.Cell]-1), 10), ',')
	row = g.appendTime(row, m.Time)
	if !g.clock {
		return append(row, ",0,null"...)
	}
	return strconv.AppendUint(append(row, ",0,"...), m.Period, 10)
}

func (g *gecko) appendTime(row []byte, time uint64) []byte {
	return appendMilliseconds(row, time-min(g.start, time))
}

// appendMilliseconds gives the text that a float has, in a third of the time.
func appendMilliseconds(row []byte, nanoseconds uint64) []byte {
	const exact = 1e15 // A float keeps 15 digits.
	if nanoseconds >= exact {
		return strconv.AppendFloat(row, float64(nanoseconds)/millisecond, 'f', -1, 64)
	}
	row = strconv.AppendUint(row, nanoseconds/millisecond, 10)
	if nanoseconds%millisecond == 0 {
		return row
	}
	point := len(row)
	row = strconv.AppendUint(row, millisecond+nanoseconds%millisecond, 10) // The leading 1 keeps the zeros.
	row[point] = '.'
	return bytes.TrimRight(row, "0")
}

func (g *gecko) name(function int32) []byte {
	if g.names[function] == nil {
		f := g.functions[function]
		g.names[function] = encode(g, label(f)+" (in "+safe.Text(f.Object)+")")
	}
	return g.names[function]
}
