package flame

import (
	"bufio"
	"cmp"
	"fmt"
	"hash/crc32"
	"html"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// The measures of a picture, in pixels.
const (
	pictureWidth = 1200
	margin       = 10
	graphWidth   = pictureWidth - 2*margin
	rowHeight    = 17
	letterWidth  = 6.7 // of an 11-pixel monospace font
	thinnest     = 0.5 // of the frames that are drawn
)

// A box is a frame of the picture.
type box struct {
	step, depth int32
	start       uint64 // in periods
}

type picture struct {
	*Page
	*tree
	weights [][]aggregate.Weight // by side and step, of the first event
	wholes  []aggregate.Weight   // by side
	doubt   uint64               // the largest change of a period that cut stacks could explain
	boxes   []box
	periods []statePeriods // by step; only where states have colours
}

// WriteSVG draws the first event as a picture with no script, so that it can stand in a bug
// report. It has the inlined frames that the profile has, and no code.
func (p *Page) WriteSVG(w io.Writer) error {
	pic := &picture{Page: p, tree: &p.stacks().trunk(thinnest / graphWidth / 2).tree}
	pic.weigh()
	pic.weighStates()
	pic.place()
	var rows int32
	for _, b := range pic.boxes {
		rows = max(rows, b.depth+1)
	}
	captions := pic.captions()
	top := 2*margin + rowHeight*(len(captions)+2)
	height := top + rowHeight*int(rows) + margin

	out := bufio.NewWriter(w) // It keeps the first error for Flush.
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format, args...) }
	printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="11" fill="#1b1f26">`+"\n", pictureWidth, height)
	printf(`<rect width="100%%" height="100%%" fill="#fff"/>` + "\n")
	printf(`<text x="%d" y="%d" font-size="15" font-weight="bold">%s</text>`+"\n",
		margin, margin+13, escape(p.Title))
	for i, caption := range captions {
		printf(`<text x="%d" y="%d">%s</text>`+"\n", margin, margin+13+rowHeight*(i+1), escape(caption))
	}
	x, y := margin, top-margin-rowHeight+4
	for _, c := range pic.legend() {
		printf(`<rect x="%d" y="%d" width="10" height="10" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n",
			x, y, c.shade(0), x+14, y+9, c.name)
		x += 30 + 7*len(c.name)
	}
	scale := graphWidth / float64(max(1, pic.wholes[0].Period))
	for _, b := range pic.boxes {
		x := margin + scale*float64(b.start)
		y := height - margin - rowHeight*int(b.depth+1)
		width := scale * float64(pic.weights[0][b.step].Period)
		name := safe.Text(pic.functions[pic.steps[b.step].Function].Name)
		printf(`<g><title>%s</title>`, escape(name)+"\n"+pic.figures(b.step))
		left := x
		for _, part := range pic.parts(b.step) {
			partWidth := part.share * max(thinnest, width-thinnest)
			printf(`<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`,
				left, y, partWidth, rowHeight-1, pic.fill(b.step, part.colour))
			left += partWidth
		}
		if label := fit(name, int((width-5)/letterWidth)); label != "" {
			printf(`<text x="%.1f" y="%d">%s</text>`, x+3, y+12, escape(label))
		}
		printf("</g>\n")
	}
	printf("</svg>\n")
	return out.Flush()
}

// escape takes text that has no control characters. XML forbids two more.
func escape(text string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if r == 0xfffe || r == 0xffff {
			return utf8.RuneError
		}
		return r
	}, text))
}

func (p *picture) weigh() {
	for s, side := range p.sides {
		weights := make([]aggregate.Weight, len(p.steps))
		var whole aggregate.Weight
		for i, cell := range side.Cells {
			if side.event(cell) != 0 {
				continue
			}
			add(&whole, cell.Weight)
			if end := p.ends[s][i]; end != none {
				add(&weights[end], cell.Weight)
			}
		}
		for step, s := range slices.Backward(p.steps) {
			if s.Caller != none {
				add(&weights[s.Caller], weights[step])
			}
		}
		p.weights = append(p.weights, weights)
		p.wholes = append(p.wholes, whole)
		const manyCut = 5 // percent, as on the page
		if cut := p.cut(s); p.share(s, cut) >= manyCut {
			p.doubt = max(p.doubt, cut.Period)
		}
	}
}

// place lays out the frames that are wide enough to see, in the order of their names.
func (p *picture) place() {
	least := max(1, uint64(float64(p.wholes[0].Period)*thinnest/graphWidth))
	callees := map[int32][]int32{}
	for step, s := range p.steps {
		if p.weights[0][step].Period >= least {
			callees[s.Caller] = append(callees[s.Caller], int32(step))
		}
	}
	name := func(step int32) string { return p.functions[p.steps[step].Function].Name }
	p.boxes = []box{{step: none, depth: -1}}
	for i := 0; i < len(p.boxes); i++ {
		caller := p.boxes[i]
		steps := callees[caller.step]
		slices.SortStableFunc(steps, func(a, b int32) int { return cmp.Compare(name(a), name(b)) })
		start := caller.start
		for _, step := range steps {
			p.boxes = append(p.boxes, box{step, caller.depth + 1, start})
			start += p.weights[0][step].Period
		}
	}
	p.boxes = p.boxes[1:]
}

func (p *picture) amount(w aggregate.Weight) string {
	if p.Events[0].Clock {
		return fmt.Sprintf("%d samples (%v)", w.Samples, time.Duration(w.Period).Round(time.Microsecond))
	}
	if weight := p.Events[0].Weight; weight != "" {
		return fmt.Sprintf("%d samples (%s: %d)", w.Samples, weight, w.Period)
	}
	return fmt.Sprintf("%d samples (%d events)", w.Samples, w.Period)
}

func (p *picture) share(side int, w aggregate.Weight) float64 {
	return 100 * float64(w.Period) / float64(max(1, p.wholes[side].Period))
}

func (p *picture) figures(step int32) string {
	line := func(side int) string {
		w := p.weights[side][step]
		return fmt.Sprintf("%.2f%%, %s", p.share(side, w), p.amount(w))
	}
	if p.Baseline == nil {
		return line(0)
	}
	return "Old: " + line(1) + "\nNew: " + line(0)
}

// cut returns the weight of a side's stacks that are cut short.
func (p *picture) cut(side int) (sum aggregate.Weight) {
	for step, s := range p.steps {
		if p.kind(int32(step)) == stack.Command && p.functions[s.Function] == cutMark {
			add(&sum, p.weights[side][step])
		}
	}
	return sum
}

func (p *picture) captions() []string {
	var lines []string
	for s, side := range slices.Backward(p.sides) {
		line := p.Events[0].Name + ": " + p.amount(p.wholes[s])
		if p.Baseline != nil {
			line = []string{"New", "Old"}[s] + ", " + safe.Text(side.Name) + ". " + line
		}
		if cut := p.cut(s); cut.Samples > 0 {
			line += fmt.Sprintf(". Cut stacks: %.2f%%, which their callers' widths lack", p.share(s, cut))
		}
		lines = append(lines, line)
	}
	if p.Baseline != nil {
		lines = append(lines, cmp.Or(p.Caveat, "Noise is that of sampling. Runs can differ by more"))
	}
	facts := slices.DeleteFunc(slices.Clone(p.Facts), func(fact string) bool { return fact == "" })
	return append(lines, p.Account.Summary, strings.Join(facts, " · "))
}

// A colour is one of the legend's. They are the page's light ones.
type colour struct {
	name             string
	red, green, blue int
}

var (
	kindColours = [...]colour{
		stack.User: {"User", 249, 172, 113}, stack.Kernel: {"Kernel", 145, 194, 237}, stack.JIT: {"JIT", 141, 213, 134},
		stack.BPF: {"BPF", 204, 169, 239}, stack.Inlined: {"Inlined", 246, 228, 142}, stack.Command: {"", 204, 208, 215},
		stack.Interpreted: {"Python, Java", 132, 214, 204},
	}
	grewColour   = colour{"More than in the old", 248, 140, 132}
	shrankColour = colour{"Less", 130, 182, 244}
	noiseColour  = colour{"Noise, or cut stacks", 216, 219, 222}
)

func (c colour) shade(darker int) string {
	return fmt.Sprintf("#%02x%02x%02x", c.red-darker, c.green-darker, c.blue-darker)
}

func (p *picture) colour(step int32) colour {
	if p.Baseline == nil {
		return kindColours[p.kind(step)]
	}
	was, is := p.weights[1][step], p.weights[0][step]
	c := aggregate.Comparison{Totals: [2]aggregate.Weight{p.wholes[1], p.wholes[0]}}
	change := aggregate.Change{Weights: [2]aggregate.Weight{was, is}, Runs: [2][]aggregate.Weight{{was}, {is}}}
	switch {
	case c.CountNoise(&change), max(was.Period, is.Period)-min(was.Period, is.Period) <= p.doubt:
		return noiseColour
	case is.Period > was.Period:
		return grewColour
	}
	return shrankColour
}

// fill varies a frame's colour by its name, so that neighbours stand apart.
func (p *picture) fill(step int32, c colour) string {
	name := p.functions[p.steps[step].Function].Name
	return c.shade(5 * int(crc32.ChecksumIEEE([]byte(name))%5))
}

func (p *picture) legend() (used []colour) {
	if p.Baseline != nil {
		return []colour{grewColour, shrankColour, noiseColour}
	}
	for _, c := range slices.Concat(kindColours[:], stateColours[:]) {
		has := func(b box) bool {
			return slices.ContainsFunc(p.parts(b.step), func(part part) bool { return part.colour == c })
		}
		if c.name != "" && slices.ContainsFunc(p.boxes, has) {
			used = append(used, c)
		}
	}
	return used
}

// fit shortens a name to so many letters. It drops a Go package's folders, the arguments of
// templates and then namespaces, before it cuts the end.
func fit(name string, room int) string {
	const fewest = 3
	if room < fewest {
		return ""
	}
	if len(name) > room {
		head := name[:strings.IndexAny(name+" ", " <([")]
		name = withoutTemplates(name[strings.LastIndexByte(head, '/')+1:])
	}
	for len([]rune(name)) > room {
		_, rest, found := strings.Cut(name, "::")
		if !found {
			return string([]rune(name)[:room-1]) + "…"
		}
		name = rest
	}
	return name
}

func withoutTemplates(name string) string {
	var out strings.Builder
	depth := 0
	for _, r := range name {
		if r == '>' && depth > 0 {
			depth--
		}
		if depth == 0 {
			out.WriteRune(r)
		}
		if r == '<' && out.Len() > 1 {
			depth++
		}
	}
	if depth > 0 { // as in operator<
		return name
	}
	return strings.ReplaceAll(out.String(), "<>", "<…>")
}
