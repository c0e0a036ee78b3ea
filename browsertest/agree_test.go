package browsertest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

// figures are a function's shares, as they are shown.
type figures struct{ Self, Total string }

func reported(t *testing.T, path string, args ...string) map[string]figures {
	args = append([]string{"report", "-i", path, "--stdio", "--children", "-g", "none", "--sort", "sym"}, args...)
	line := regexp.MustCompile(`(?m)^ *(\S+%) +(\S+%) +\[.\] (\S+) *$`)
	rows := map[string]figures{}
	for _, match := range line.FindAllStringSubmatch(testenv.Run(t, sideband(t), args...).Stdout, -1) {
		rows[match[3]] = figures{Self: match[2], Total: match[1]}
	}
	return rows
}

func (p *tab) table() map[string]figures {
	p.Helper()
	return evaluate[map[string]figures](p, `Object.fromEntries([...document.querySelectorAll('#rows tr')].map(({title, cells}) =>
		[title.split('\n')[0], {Self: cells[0].textContent, Total: cells[1].textContent}]))`)
}

// A frame is what the tooltip says of one.
type frame struct {
	Name         string
	Share        string
	Total, Ended float64 // microseconds
}

// frames walks the graph with the arrow keys, down to some depth.
func (p *tab) frames(outwards string, depth int) []frame {
	p.Helper()
	return evaluate[[]frame](p, `{
		const graph = document.getElementById('graph'), tooltip = document.getElementById('tooltip'), found = [];
		const outwards = %q, inwards = outwards === 'ArrowUp' ? 'ArrowDown' : 'ArrowUp';
		const key = key => graph.dispatchEvent(new KeyboardEvent('keydown', {key}));
		// The tooltip is made anew by every move, and by nothing else.
		const moves = name => { const before = tooltip.firstChild; key(name); return tooltip.firstChild !== before };
		const time = line => { const [, n, unit] = /\(([\d.]+) (\S+)\)/.exec(line ?? '(0 µs)'); return Math.round(n * {µs: 1, ms: 1e3}[unit]) };
		for (let depth = 1; depth <= %d; depth++) {
			// Any frame that reaches this row leads into it.
			if (!moves(outwards)) {
				while (moves('ArrowLeft'));
				let entered;
				while (!(entered = moves(outwards)) && moves('ArrowRight'));
				if (!entered) break;
			}
			while (moves('ArrowLeft'));
			do {
				const lines = [...tooltip.children].map(line => line.textContent);
				found.push({Name: lines[0], Share: lines[2].split(',')[0], Total: time(lines[2]), Ended: time(lines.find(line => line.startsWith('Self')))});
			} while (moves('ArrowRight'));
		}
		while (moves(inwards));
		found }`, outwards, depth)
}

func randomHits(random *rand.Rand) []testprofile.Hit {
	hits := make([]testprofile.Hit, 40)
	for i := range hits {
		h := &hits[i]
		h.Comm = fmt.Sprint("thread", random.IntN(3))
		h.Samples = 1 + random.IntN(9)
		h.Period = 1000 * (1 + random.Uint64N(40)) // which keeps all sums within the four digits that are shown
		for range 1 + random.IntN(6) {
			h.Stack = append(h.Stack, fmt.Sprint("f", random.IntN(9))) // with much recursion
		}
	}
	return hits
}

// agree holds the table, the graph and the inverted graph to report's figures.
func (p *tab) agree(want map[string]figures) {
	p.Helper()
	if got := p.table(); len(want) == 0 || !maps.Equal(got, want) {
		p.Errorf("the table has %v, and report %v", got, want)
	}
	selfs, upright, inverted := map[string]string{}, map[string]string{}, map[string]string{}
	for name, f := range want {
		if f.Self != "0.00%" {
			selfs[name] = f.Self
		}
	}
	var whole float64
	ended := map[string]float64{}
	for _, f := range p.frames("ArrowUp", 10) {
		ended[f.Name] += f.Ended
		whole += f.Ended
	}
	for name, time := range ended {
		if time > 0 {
			upright[name] = fmt.Sprintf("%.2f%%", 100*time/whole)
		}
	}
	p.click("#invert")
	for _, f := range p.frames("ArrowDown", 1) {
		inverted[f.Name] = f.Share
	}
	p.click("#invert")
	if !maps.Equal(upright, selfs) || !maps.Equal(inverted, selfs) {
		p.Errorf("report has %v, the graph %v, and the inverted graph %v", selfs, upright, inverted)
	}
	for name, f := range want { // Focusing joins all of a function's frames into one.
		p.chooseRow(name)
		p.click("#focus")
		if roots := p.frames("ArrowUp", 1); len(roots) != 1 || roots[0].Share != f.Total {
			p.Errorf("report gives %s a total of %s, and the graph %v", name, f.Total, roots)
		}
		p.click("#steps button")
	}
}

func TestAllViewsAgreeWithReport(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			path := testprofile.Write(t, randomHits(rand.New(rand.NewPCG(seed, 1))))
			open(t, flame(t, "-i", path)).agree(reported(t, path))
		})
	}
}

func TestInlinedCodeCountsAlikeEverywhere(t *testing.T) {
	testenv.NeedRoot(t)
	path := t.TempDir() + "/perf.data"
	program := testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g")
	p := open(t, flame(t, "--save", path, "-e", "cpu-clock", "--", program))
	if got, want := p.table()["heavy"], reported(t, path)["heavy"]; got != want {
		t.Errorf("the table gives heavy %v, and report %v", got, want)
	}
	p.click("#invert")
	for _, hottest := range []string{"heavy", "stir"} {
		table := p.table()
		for _, f := range p.frames("ArrowDown", 1) {
			if name := f.Name; strings.Contains("heavy stir light", name) && f.Share != table[name].Self {
				t.Errorf("the inverted graph gives %s %s, and the table %v", name, f.Share, table[name])
			}
		}
		p.shows("#rows .name", hottest)
		p.click("#fold")
	}
}

func TestAMergedPageKeepsItsTotals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	hits := make([]testprofile.Hit, 120_000)
	for i := range hits {
		hits[i] = testprofile.Hit{Comm: "wide", Samples: 1}
		for range 16 {
			hits[i].Stack = append(hits[i].Stack, fmt.Sprint("f", random.IntN(50)))
		}
	}
	path := testprofile.Write(t, hits)
	p := open(t, flame(t, "-i", path))
	p.shows("#warnings", "[merged]")
	if got, want := p.table(), reported(t, path); len(want) != 50 || !maps.Equal(got, want) {
		t.Errorf("the table has %v, and report %v", got, want)
	}
	p.drag(0.2, 0.6)
	p.shows("#rows", "≥")
}
