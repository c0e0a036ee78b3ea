package changes

import (
	"encoding/json"
	"io"

	"github.com/sideband-perf/sideband/internal/analysis/change"
)

type jsonReport struct {
	Old        string        `json:"old"`
	New        string        `json:"new"`
	Runs       int           `json:"runs"`
	EndedBy    change.Ending `json:"ended_by"`
	Confidence float64       `json:"confidence"`
	Measures   []jsonRow     `json:"measures"`
	Limit      *jsonLimit    `json:"limit,omitempty"`
	Profile    *jsonProfile  `json:"profile,omitempty"`
	Notes      []string      `json:"notes"`
}

type jsonRow struct {
	Name    string         `json:"name"`
	Object  string         `json:"object,omitempty"`
	Unit    string         `json:"unit"`
	Old     *jsonSide      `json:"old"`
	New     *jsonSide      `json:"new"`
	Change  *jsonChange    `json:"change"`
	Verdict change.Verdict `json:"verdict"`
}

type jsonSide struct {
	Median     float64   `json:"median"`
	UpperBound bool      `json:"upper_bound"`
	Values     []float64 `json:"values"`
}

type jsonChange struct {
	Unit     string   `json:"unit"`
	Estimate float64  `json:"estimate"`
	Low      *float64 `json:"low"`
	High     *float64 `json:"high"`
}

type jsonLimit struct {
	Measure  string  `json:"measure"`
	Percent  float64 `json:"percent"`
	Exceeded bool    `json:"exceeded"`
}

type jsonProfile struct {
	Event     string    `json:"event"`
	Runs      int       `json:"runs"`
	Functions []jsonRow `json:"functions"`
}

// JSON prints a report as one object. What is unknown is null.
func JSON(w io.Writer, r *change.Report) error {
	out := jsonReport{
		Old:        r.Commands[change.Old],
		New:        r.Commands[change.New],
		Runs:       r.Rounds,
		EndedBy:    r.Ending,
		Confidence: 1 - change.Risk,
		Notes:      append([]string{}, notes(r)...),
	}
	for _, row := range r.Rows {
		out.Measures = append(out.Measures, newJSONRow(&row, ""))
	}
	if r.Limit != nil {
		out.Limit = &jsonLimit{r.Rows[r.Deciding].Name, *r.Limit * 100, r.Exceeded()}
	}
	if p := r.Profile; p != nil {
		out.Profile = &jsonProfile{p.Event, p.Rounds, []jsonRow{}}
		out.Notes = append(out.Notes, profileSummary(p))
		for _, f := range p.Functions {
			out.Profile.Functions = append(out.Profile.Functions, newJSONRow(&f.Row, f.Object))
		}
	}
	return json.NewEncoder(w).Encode(out)
}

func newJSONRow(row *change.Row, object string) jsonRow {
	out := jsonRow{Name: row.Name, Object: object, Unit: row.Unit.String(), Verdict: row.Verdict()}
	if row.Missing == "" {
		out.Old = &jsonSide{row.Median(change.Old), row.UpperBound[change.Old], row.Values[change.Old]}
		out.New = &jsonSide{row.Median(change.New), row.UpperBound[change.New], row.Values[change.New]}
	}
	if row.Change == nil {
		return out
	}
	interval := *row.Change
	out.Change = &jsonChange{Unit: out.Unit}
	if row.Relative {
		interval = interval.Map(func(fraction float64) float64 { return 100 * fraction })
		out.Change.Unit = "percent"
	}
	out.Change.Estimate = interval.Estimate
	if row.Bounded() {
		out.Change.Low, out.Change.High = &interval.Low, &interval.High
	}
	return out
}
