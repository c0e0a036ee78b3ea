package flame

import (
	"bytes"
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/test/profiles"
)

type drawing struct {
	Captions []string `xml:"text"`
	Frames   []struct {
		Title string `xml:"title"`
		Label string `xml:"text"`
		Rect  struct {
			X     float64 `xml:"x,attr"`
			Y     float64 `xml:"y,attr"`
			Width float64 `xml:"width,attr"`
			Fill  string  `xml:"fill,attr"`
		} `xml:"rect"`
	} `xml:"g"`
}

func draw(t *testing.T, p *Page) (d drawing) {
	t.Helper()
	p.Events = []Event{{Name: "cpu-clock", Clock: true}}
	var out bytes.Buffer
	if err := p.WriteSVG(&out); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(out.Bytes(), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestAPictureHasTheFramesInTheirPlaces(t *testing.T) {
	const odd = "</text><script>&\uffff"
	d := draw(t, newPage(t, "app;main;load 3 1000000", "app;main;"+odd+" 1 1000000", "app;main;tiny 1 1"))
	var titles []string
	for _, frame := range d.Frames {
		titles = append(titles, frame.Title)
	}
	same(t, []string{
		"app\n100.00%, 5 samples (4ms)", "main\n100.00%, 5 samples (4ms)",
		"</text><script>&\ufffd\n25.00%, 1 samples (1ms)", "load\n75.00%, 3 samples (3ms)",
	}, titles)
	load := d.Frames[3].Rect
	same(t, []float64{margin + graphWidth/4, graphWidth*3/4 - thinnest}, []float64{load.X, load.Width})
	same(t, d.Frames[1].Rect.Y-rowHeight, load.Y)
}

func TestAPictureOfWallTimeColoursTheStates(t *testing.T) {
	p := newPage(t, "app;main;work 1 1000000", "app;main;read 3 1000000")
	p.Wall = true
	for i, cell := range p.Profile.Cells {
		if cell.Samples == 3 {
			wait := p.Profile.Contexts[cell.Context]
			wait.Wait = true
			wait.Labels = wait.Labels.With(label.State, "sleeping")
			p.Profile.Contexts = append(p.Profile.Contexts, wait)
			p.Profile.Cells[i].Context++
		}
	}
	d := draw(t, p)
	same(t, []string{"Running", "Waiting"}, d.Captions[len(d.Captions)-2:])
	waited := d.Frames[1].Rect // Of the two parts of main, this is the last.
	same(t, true, math.Abs(waited.Width-graphWidth*3/4) < 1 && waited.Fill[1:3] < "a0")
}

func TestAPictureOfAComparison(t *testing.T) {
	p := newPage(t, "app;a 430", "app;b 200", "app;c 100")
	before := profiles.Of(t, "app;a 670", "app;b 2000", "app;c 20")
	p.Baseline = &Side{Profile: before.Profile, Name: "old", Events: []int{0}}
	d := draw(t, p)
	bluer := func(fill string) bool { return fill[1:3] < "90" }
	same(t, []bool{true, false}, []bool{bluer(d.Frames[0].Rect.Fill), bluer(d.Frames[2].Rect.Fill)}) // The share of a grew.
	same(t, true, slices.Contains(d.Captions, "Noise is that of sampling. Runs can differ by more"))

	p.Baseline.Cut = []bool{false, true}
	d = draw(t, p)
	same(t, false, bluer(d.Frames[1].Rect.Fill)) // All of b is under cut stacks in the old recording.
	if !slices.ContainsFunc(d.Captions, func(line string) bool { return strings.Contains(line, "Cut stacks: 74.35%") }) {
		t.Errorf("the captions do not warn of the cut stacks: %q", d.Captions)
	}
}

func TestALabelKeepsTheMethod(t *testing.T) {
	for name, want := range map[string]string{
		"std::__detail::_Executor<a<b>, c>::_M_dfs": "_Executor<…>::_M_dfs",
		"cmd/compile/internal/ssa.Compile":          "ssa.Compile",
		"operator<_of_some_long_kind":               "operator<_of_some_l…",
	} {
		same(t, want, fit(name, 20))
	}
}
