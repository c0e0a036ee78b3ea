package sched

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
)

// Row is a thread, or all the threads of one name.
type Row struct {
	Comm    string
	TID     int32 // of the first
	Threads int
	Totals
}

// Rows returns a row for each thread or, with byName, for each name.
func (r *Result) Rows(byName bool) []Row {
	var rows []Row
	places := map[string]int{}
	for _, t := range r.Threads {
		i, ok := places[t.Comm]
		if !ok || !byName {
			i = len(rows)
			places[t.Comm] = i
			rows = append(rows, Row{Comm: t.Comm, TID: t.TID, Totals: Totals{Runtime: Unknown}})
		}
		rows[i].Threads++
		rows[i].Merge(&t.Totals)
	}
	return rows
}

// Order sorts rows by the figures of each in turn, the greatest first.
type Order []func(*Row) int64

// ParseOrder reads a list of keys.
func ParseOrder(list string) (Order, error) {
	keys := map[string]func(*Row) int64{
		"avg":     func(r *Row) int64 { return int64(r.Delay.Mean()) },
		"max":     func(r *Row) int64 { return int64(r.Delay.Known(r.Delay.Max)) },
		"switch":  func(r *Row) int64 { return int64(r.Slices) },
		"runtime": func(r *Row) int64 { return int64(r.Runtime) },
		"pid":     func(r *Row) int64 { return int64(r.TID) },
	}
	var order Order
	for _, name := range strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " ")) {
		if keys[name] == nil {
			return nil, fmt.Errorf("there is no sort key %q. The keys are avg, max, switch, runtime and pid", name)
		}
		order = append(order, keys[name])
	}
	return order, nil
}

// Sort puts rows in order.
func (o Order) Sort(rows []Row) {
	sorting.Stable(rows, func(a, b Row) int {
		for _, key := range o {
			if c := cmp.Compare(key(&b), key(&a)); c != 0 {
				return c
			}
		}
		return 0
	})
}
