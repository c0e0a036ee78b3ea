package text

import (
	"encoding/json"
	"io"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

type jsonDiff struct {
	Event    string        `json:"event"`
	Unit     string        `json:"unit"`
	Children bool          `json:"children"`
	Files    [][]string    `json:"files"` // by side
	Total    jsonDiffRow   `json:"total"`
	Rows     []jsonDiffRow `json:"rows"`
}

type jsonDiffRow struct {
	Keys     map[string]string `json:"keys,omitempty"`
	Baseline jsonWeight        `json:"baseline"`
	Changes  []jsonChange      `json:"changes"` // for each side after the baseline
}

type jsonWeight struct {
	Samples uint64  `json:"samples"`
	Count   uint64  `json:"count"`
	Percent float64 `json:"percent"`
}

type jsonChange struct {
	jsonWeight
	Delta      float64  `json:"delta"`
	Ratio      *float64 `json:"ratio"`
	ShareNoise bool     `json:"share_noise"`
	CountNoise bool     `json:"count_noise"`
}

// WriteJSON is Write as one line of JSON, which has all the figures. files lists each side's recordings.
func (d Diff) WriteJSON(w io.Writer, all []*aggregate.Comparison, title string, u unit.Unit, files [][]string) error {
	out := jsonDiff{
		Event:    title,
		Unit:     u.String(),
		Children: all[0].Children,
		Files:    files,
		Total:    newJSONDiffRow(all, func(c *aggregate.Comparison) *aggregate.Change { return &c.Kept }),
		Rows:     []jsonDiffRow{},
	}
	for _, i := range d.order(all) {
		out.Rows = append(out.Rows, newJSONDiffRow(all, func(c *aggregate.Comparison) *aggregate.Change { return &c.Changes[i] }))
	}
	return json.NewEncoder(w).Encode(out)
}

func newJSONDiffRow(all []*aggregate.Comparison, choose func(*aggregate.Comparison) *aggregate.Change) jsonDiffRow {
	weight := func(c *aggregate.Comparison, side int) jsonWeight {
		change := choose(c)
		return jsonWeight{change.Weights[side].Samples, change.Count(side), 100 * c.Share(change, side)}
	}
	row := jsonDiffRow{Keys: map[string]string{}, Baseline: weight(all[0], 0)}
	for i, label := range choose(all[0]).Labels {
		row.Keys[all[0].Keys[i].String()] = label
	}
	for _, c := range all {
		change := choose(c)
		out := jsonChange{
			jsonWeight: weight(c, 1),
			Delta:      100 * c.Delta(change),
			ShareNoise: c.Noise(change),
			CountNoise: c.CountNoise(change),
		}
		if ratio, ok := change.Ratio(); ok {
			out.Ratio = &ratio
		}
		row.Changes = append(row.Changes, out)
	}
	return row
}
