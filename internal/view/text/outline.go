package text

import (
	"io"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
)

// outlineStep is how far each level stands to the right of the one above.
const outlineStep = 3

// writeOutline prints as perf report --hierarchy does. It stops after limit entries, unless that is 0.
func (t Table) writeOutline(w io.Writer, h *aggregate.Histogram, title string, limit int) error {
	entries := slices.DeleteFunc(h.Outline(), func(e aggregate.Entry) bool { return t.TooLight(h, e.Row) })
	if limit > 0 {
		entries = entries[:min(limit, len(entries))]
	}
	last := len(h.Keys) - 1
	gap := strings.Repeat(" ", outlineStep*last)
	var figures []column
	room := t.screen() - 2*len(gap) - 2
	for _, field := range t.fields(h) {
		if !slices.Contains(h.Keys, aggregate.Key(field)) {
			c := t.figureColumn(h, field, 0)
			figures = append(figures, c)
			room -= c.width + 2
		}
	}
	var titles []string
	levels := make([][]column, len(h.Keys))
	for level, key := range h.Keys {
		labels := t.outlineLabels(key, level, entries, max(leastRoom, room))
		levels[level] = append(slices.Clip(figures), column{cell: func(dst []byte, row *aggregate.Row) []byte {
			if t.Separator == "" {
				dst = append(dst, gap...)
			}
			return labels.cell(dst, row)
		}})
		titles = append(titles, strings.TrimSpace(key.Title()))
	}
	keys := strings.Join(titles, " / ")
	headings := append(slices.Clone(figures), column{title: keys, width: len(keys), left: true})
	headings[0].width += len(gap)
	return writeRows(t, w, h, t.heading(h, title)+t.titles(headings), entries, func(out []byte, e aggregate.Entry, g *grapher) []byte {
		out = t.appendRow(append(out, gap[:outlineStep*e.Level]...), levels[e.Level], e.Row)
		if e.Level < last {
			return out
		}
		return g.append(out, e.Row)
	})
}

func (t Table) outlineLabels(key aggregate.Key, level int, entries []aggregate.Entry, room int) column {
	whole := t.labeller(key, level)
	labelOf := func(row *aggregate.Row) string { return strings.TrimLeft(whole(row), " ") }
	if t.screen() > 0 && key.NamesFunction() {
		var rows []*aggregate.Row
		for _, e := range entries {
			if e.Level == level {
				rows = append(rows, e.Row)
			}
		}
		labelOf = shortened(rows, room, labelOf)
	}
	return t.labelColumn(key, nil, 0, labelOf)
}
