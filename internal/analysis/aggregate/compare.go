package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Comparison is the histograms of one event on two sides, with their rows matched by label.
// A side has one recording or several.
type Comparison struct {
	Keys     []Key
	Children bool        // a row's weights include all that it called
	Totals   [2]Weight   // before and after, each summed over its recordings
	Runs     [2][]Weight // the total of each recording
	Kept     Change      // the rows' own samples, together
	Changes  []Change
	Waits    bool // the periods are time off the CPU
}

// Change is a row's weight, before and after.
type Change struct {
	Labels  []string
	Weights [2]Weight   // summed over each side's recordings
	Runs    [2][]Weight // in each recording
}

// Compare matches the rows of two histograms of aligned profiles.
func Compare(before, after *Histogram) *Comparison {
	return CompareAll([][]*Histogram{{before}, {after}})[0]
}

// CompareAll compares the first side with each of the others. All the comparisons have the same rows in the same
// order, so a row may have no samples on either side of one.
func CompareAll(sides [][]*Histogram) []*Comparison {
	rows, kept, totals := matchRows(sides)
	var all []*Comparison
	for side := 1; side < len(sides); side++ {
		whole := totals.change(side)
		c := &Comparison{
			Keys:     sides[side][0].Keys,
			Children: sides[side][0].Children,
			Waits:    sides[side][0].Waits(),
			Totals:   whole.Weights,
			Runs:     whole.Runs,
			Kept:     kept.change(side),
		}
		for _, row := range rows {
			c.Changes = append(c.Changes, row.change(side))
		}
		all = append(all, c)
	}
	return all
}

// A matchedRow is one row in all the recordings.
type matchedRow struct {
	labels []string
	sums   []Weight   // by side
	runs   [][]Weight // by side, and then by recording
}

func newMatchedRow(labels []string, sides [][]*Histogram) *matchedRow {
	row := &matchedRow{labels: labels, sums: make([]Weight, len(sides))}
	for _, side := range sides {
		row.runs = append(row.runs, make([]Weight, len(side)))
	}
	return row
}

func (r *matchedRow) add(side, run int, weight Weight) {
	r.sums[side].add(weight)
	r.runs[side][run].add(weight)
}

func (r *matchedRow) change(side int) Change {
	return Change{r.labels, [2]Weight{r.sums[0], r.sums[side]}, [2][]Weight{r.runs[0], r.runs[side]}}
}

func matchRows(sides [][]*Histogram) (rows []*matchedRow, kept, totals *matchedRow) {
	kept = newMatchedRow(nil, sides)
	totals = newMatchedRow(nil, sides)
	index := map[string]*matchedRow{}
	for side, histograms := range sides {
		for run, h := range histograms {
			totals.add(side, run, h.Totals[0])
			for _, row := range h.Rows {
				labels := lastingLabels(h.Keys, row)
				key := strings.Join(labels, "\x00")
				if index[key] == nil {
					index[key] = newMatchedRow(labels, sides)
					rows = append(rows, index[key])
				}
				index[key].add(side, run, row.Weights()[0])
				kept.add(side, run, row.Self[0])
			}
		}
	}
	slices.SortFunc(rows, func(a, b *matchedRow) int {
		return cmp.Or(slices.CompareFunc(a.sums, b.sums, HeavierFirst), slices.Compare(a.labels, b.labels))
	})
	return rows, kept, totals
}

// lastingLabels returns a row's labels without the address that stands for a missing symbol.
func lastingLabels(keys []Key, row *Row) []string {
	labels := slices.Clone(row.Labels)
	if i := slices.Index(keys, Symbol); i >= 0 && row.Frame.Symbol == "" {
		labels[i] = "[" + string(row.Frame.Level()) + "] " + stack.Unknown
	}
	return labels
}

// Share returns a row's fraction of the period, before (0) or after (1).
func (c *Comparison) Share(change *Change, side int) float64 {
	return share(change.Weights[side], c.Totals[side])
}

func share(part, whole Weight) float64 { return float64(part.Period) / float64(max(1, whole.Period)) }

// Delta returns by how much a row's share grew.
func (c *Comparison) Delta(change *Change) float64 { return c.Share(change, 1) - c.Share(change, 0) }

// Count returns a row's event count in the mean recording of a side.
func (c *Change) Count(side int) uint64 { return c.Weights[side].Period / uint64(len(c.Runs[side])) }

// Ratio returns a row's new count over its old one, or false if that is 0.
func (c *Change) Ratio() (float64, bool) {
	if c.Weights[0].Period == 0 {
		return 0, false
	}
	runs := float64(len(c.Runs[0])) / float64(len(c.Runs[1]))
	return float64(c.Weights[1].Period) / float64(c.Weights[0].Period) * runs, true
}
