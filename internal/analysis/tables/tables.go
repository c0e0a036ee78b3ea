// Package tables decides which of a recording's events are shown side by side, and under what title.
package tables

import (
	"cmp"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Grouping says which events share a table.
type Grouping uint8

// The groupings.
const (
	Apart      Grouping = iota
	AsRecorded          // The events of a group share one.
	Together
)

// Divide returns the events of each table. Dummy events, which only carry metadata, get none.
func Divide(events []perfdata.Event, g Grouping) [][]int {
	var tables [][]int
	for i, e := range events {
		if e.Attr.Type == record.PMUSoftware && e.Attr.Config == record.SoftwareDummy {
			continue
		}
		joins := g == Together || g == AsRecorded && e.Member
		if len(tables) == 0 || !joins {
			tables = append(tables, nil)
		}
		last := len(tables) - 1
		tables[last] = append(tables[last], i)
	}
	return tables
}

// Title names a table. Only events that were recorded as a group are called one.
func Title(events []perfdata.Event, table []int) string {
	if len(table) > 1 && events[table[1]].Member {
		return GroupTitle(events, table)
	}
	return list(events, table)
}

// GroupTitle is like [Title], but calls any several events a group.
func GroupTitle(events []perfdata.Event, table []int) string {
	if len(table) == 1 {
		return list(events, table)
	}
	name := strings.TrimSuffix(events[table[0]].Group, "{anon_group}")
	return cmp.Or(name, "anon group") + " { " + list(events, table) + " }"
}

func list(events []perfdata.Event, table []int) string {
	names := make([]string, len(table))
	for i, event := range table {
		names[i] = events[event].Name
	}
	return strings.Join(names, ", ")
}
