package flame

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// HottestCode lists the n hottest functions of each event, and as many BPF functions again,
// which may since have been unloaded.
func HottestCode(p *annotate.Profile, events []int, n uint, sources *annotate.Sources) []Code {
	var code []Code
	seen := map[*annotate.Function]bool{}
	for _, event := range events {
		ranks := map[bool]uint{} // by whether a function is BPF's
		for _, f := range p.Hottest([]int{event}) {
			ranks[f.BPF]++
			if ranks[f.BPF] <= n && !seen[f] {
				seen[f] = true
				code = append(code, codeOf(p, f, sources))
			}
		}
	}
	return code
}

func codeOf(p *annotate.Profile, f *annotate.Function, sources *annotate.Sources) Code {
	const maxSize = 64 << 10 // some 15,000 instructions, each a row that the browser must lay out
	if f.End-f.Start > maxSize {
		return Code{Function: f, Err: errors.New("it is too long for this page. See: sideband annotate")}
	}
	l, err := p.Listing(f, annotate.ListingOptions{Lines: true, Sources: sources})
	return Code{Function: f, Listing: l, Err: err}
}

type listing struct {
	Problem string   `json:"problem,omitempty"`
	Samples []uint64 `json:"samples"` // by event
	Rows    []row    `json:"rows"`
	Inlined []string `json:"inlined,omitempty"` // the functions that rows came from
}

// A row is an instruction, or a line of source.
type row struct {
	Place   string   `json:"p"` // an address, or a file and line
	Text    string   `json:"t"`
	Source  bool     `json:"s,omitempty"`
	Periods []uint64 `json:"w,omitempty"` // by event
	Inlined int      `json:"i,omitempty"` // which of the listing's functions it came from, counting from 1
}

// listings gives each function the first of the listings that is its own.
func (p *Page) listings(all []Code, functions []aggregate.Function) map[int]*listing {
	index := make(map[aggregate.Function]int, len(functions))
	for i, f := range functions {
		if f.Kind != stack.Inlined && f.Kind != stack.Command {
			index[aggregate.Function{Name: f.Name, Object: f.Object, Start: f.Start}] = i
		}
	}
	out := map[int]*listing{}
	for _, code := range all {
		key := aggregate.Function{Name: code.Name, Object: code.Object, Start: code.Start}
		if p.Baseline != nil {
			key.Name, key.Object = aggregate.LastingName(key.Name), aggregate.LastingName(key.Object)
		}
		i, ok := index[key]
		if !ok {
			key.Start = 0
			i, ok = index[key]
		}
		if ok && out[i] == nil {
			out[i] = newListing(code, p.Profile.Events)
		}
	}
	return out
}

func newListing(code Code, events []int) *listing {
	if code.Err != nil {
		return &listing{Problem: safe.Lines(code.Err.Error())}
	}
	l := new(listing)
	for _, event := range events {
		l.Samples = append(l.Samples, code.Weights.Of(event).Samples)
	}
	for i := range code.Listing.Instructions {
		in := &code.Listing.Instructions[i]
		first := len(l.Rows)
		for _, source := range in.Source {
			place := safe.Text(path.Base(in.Line.File)) + ":" + strconv.Itoa(source.Number)
			l.Rows = append(l.Rows, row{Place: place, Text: safe.Text(strings.TrimRight(strings.ReplaceAll(source.Text, "\t", "    "), " \r")), Source: true})
		}
		l.Rows = append(l.Rows, instructionRow(in, code.Name, events))
		for i := first; i < len(l.Rows) && in.Line.Function != code.Name; i++ {
			l.Rows[i].Inlined = l.number(safe.Text(in.Line.Function))
		}
	}
	return l
}

func (l *listing) number(inlined string) int {
	if inlined != "" && !slices.Contains(l.Inlined, inlined) {
		l.Inlined = append(l.Inlined, inlined)
	}
	return 1 + slices.Index(l.Inlined, inlined)
}

func instructionRow(in *annotate.Instruction, function string, events []int) row {
	r := row{Place: strconv.FormatUint(in.Addr, 16), Text: in.String()}
	if offset, within := strings.CutPrefix(in.TargetName, function+"+"); within {
		r.Text += " <+" + safe.Text(offset) + ">"
	} else if in.TargetName != "" {
		r.Text += " <" + safe.Text(in.TargetName) + ">"
	}
	if in.Note != "" {
		r.Text += " // " + in.Note
	}
	if len(in.Weights) > 0 {
		for _, event := range events {
			r.Periods = append(r.Periods, in.Weights.Of(event).Period)
		}
	}
	return r
}
