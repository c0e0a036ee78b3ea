package aggregate

import "slices"

// Entry is a line of a histogram's outline. At the last level it is one of the histogram's rows. Above
// that it is the sum of the entries that follow it one level down, and has no labels past its level.
type Entry struct {
	*Row
	Level int // the index of the key that it is about
}

// Outline groups the rows by their first key, each group by the second, and so on. It is for a
// histogram without Children, whose rows can be added up.
func (h *Histogram) Outline() []Entry { return h.outline(nil, h.Rows, 0) }

func (h *Histogram) outline(entries []Entry, rows []*Row, level int) []Entry {
	if level >= len(h.Keys)-1 {
		for _, row := range rows {
			entries = append(entries, Entry{row, level})
		}
		return entries
	}
	members := map[string][]*Row{}
	for _, row := range rows {
		members[row.Labels[level]] = append(members[row.Labels[level]], row)
	}
	var sums []*Row
	for _, group := range members {
		sums = append(sums, h.sumOf(group, level))
	}
	slices.SortFunc(sums, h.compare)
	for _, sum := range sums {
		entries = append(entries, Entry{sum, level})
		entries = h.outline(entries, members[sum.Labels[level]], level+1)
	}
	return entries
}

func (h *Histogram) sumOf(rows []*Row, level int) *Row {
	first := rows[0]
	sum := &Row{Labels: make([]string, len(h.Keys)), Self: make([]Weight, len(h.Events)), Frame: first.Frame, context: first.context}
	copy(sum.Labels, first.Labels[:level+1])
	if h.Modes {
		h.modes[sum] = h.newModes()
	}
	for _, row := range rows {
		addAll(sum.Self, row.Self)
		addAll(h.modes[sum].kernel, h.modes[row].kernel)
		addAll(h.modes[sum].user, h.modes[row].user)
	}
	return sum
}
