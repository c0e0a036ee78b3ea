package browsertest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
	"github.com/sideband-perf/sideband/record"
)

func hit(comm, stack string, samples int) testprofile.Hit {
	return testprofile.Hit{Comm: comm, Stack: strings.Fields(stack), Samples: samples}
}

func known(t *testing.T) *tab {
	return open(t, flame(t, "-i", testprofile.Write(t, []testprofile.Hit{
		hit("one", "main a leaf", 40), hit("one", "main b b leaf", 30), hit("two", "main b", 20), hit("two", "main", 10),
		{Comm: "two", Stack: []string{"main", "fault"}, Samples: 1, Event: 1, Period: 7},
	}, &record.Lost{ID: 1, Count: 5})))
}

func TestLoadAndChoose(t *testing.T) {
	p := known(t)
	p.shows("#selection", "100 samples (100 ms)")
	p.shows("#rows", "70.00% 70.00% 70 70 ms leaf 20.00% 50.00% 20 20 ms b 10.00% 100.00% 10 10 ms main 0.00% 40.00% 0 0 a")
	p.click("th:nth-child(2)")
	p.shows("#rows tr", "main")
	p.click("th:nth-child(2)")
	p.shows("#rows tr", "40.00% 0 0 a")
	p.shows("#account.worry", "Missing samples: at least 5")
	p.click("#account")
	p.shows("#account-details:popover-open", "Lost", "cpu-clock")
	p.choose("#thread", 2)
	p.shows("#selection", "30 samples")
	p.choose("#event", 1)
	p.shows("#selection", "1 sample (7 events)")
	p.shows("#rows", "100.00% 1 7 fault")
}

func TestZoomAndInvert(t *testing.T) {
	p := known(t)
	x, y := p.at(0.6, 3)
	p.do(chromedp.MouseEvent("mouseMoved", x, y))
	p.shows("#tooltip", "b Kernel", "30.00%, 30 samples")
	p.do(chromedp.MouseClickXY(x, y))
	p.settle()
	p.shows("#status", "Zoomed to b: 30.00%")
	x, y = p.at(0.01, 5) // empty before the zoom
	p.do(chromedp.MouseEvent("mouseMoved", x, y))
	p.shows("#tooltip", "leaf", "100.00% of the zoomed frame")
	p.click("#reset")
	if got := p.colour(0.01, 5); got != [3]int{} {
		t.Errorf("after the reset, the graph still has the colour %v", got)
	}
	p.click("#invert")
	b := p.box("#graph")
	p.do(chromedp.MouseEvent("mouseMoved", b.Left+b.Width/2, b.Top+1.5*row))
	p.shows("#tooltip", "leaf", "70.00%")
	p.do(chromedp.MouseEvent("mouseMoved", b.Left+b.Width/2, b.Top+2.5*row))
	p.shows("#tooltip", "a Kernel", "40.00%")
}

func TestDeepGraphKeepsItsRootInView(t *testing.T) {
	p := open(t, flame(t, "-i", testprofile.Write(t, []testprofile.Hit{hit("deep", strings.Repeat("again ", 100), 1)})))
	for _, height := range []int64{1000, 600} {
		p.do(chromedp.EmulateViewport(1280, height))
		p.settle()
		x, y := p.at(0.5, 1)
		p.do(chromedp.MouseEvent("mouseMoved", x, y))
		p.shows("#tooltip", "deep Command")
		p.shows("#deeper", "Scroll up")
	}
}

func TestSearch(t *testing.T) {
	p := known(t)
	for query, want := range map[string]string{"B": "Matched 50.00%", "/^(leaf|b)$/": "Matched 90.00%", "(": "Matched 0.00%", "/(/": "Not a regular"} {
		p.search(query)
		p.shows("#matched", want)
		p.undo()
	}
	p.search("leaf")
	if matched, other := p.colour(0.2, 4), p.colour(0.2, 3); matched[0] < matched[1]+50 || other[0] > other[1] {
		t.Errorf("a match has the colour %v, and another frame %v", matched, other)
	}
}

func TestRange(t *testing.T) {
	p := known(t)
	b := p.box("#timeline")
	const span = 100.125 // milliseconds, in slices of 0.125
	p.do(chromedp.DragAndDropXY(b.Left+b.Width*39.56/span, b.Top+10, b.Left+b.Width*79.44/span, b.Top+10))
	p.shows("#selection", "40 samples", "from 39.5 ms to 79.5 ms")
	p.shows("#rows", "75.00% 75.00% 30 30 ms leaf 25.00% 100.00% 10 10 ms b")
	p.click("#whole")
	p.shows("#selection", "100 samples")
}

func TestKeyboardAndTheme(t *testing.T) {
	p := known(t)
	p.press("g" + kb.ArrowUp + kb.ArrowUp + kb.ArrowUp + kb.ArrowRight)
	p.shows("#tooltip", "b Kernel", "30.00%")
	p.press(kb.Enter)
	p.shows("#status", "Zoomed to b")
	p.undo()
	p.press("f" + kb.ArrowDown + kb.ArrowDown + kb.Enter)
	p.shows("#name", "main")
	p.press("t" + kb.ArrowLeft)
	p.shows("#selection", "10 samples")
	light := p.colour(0.5, 0)
	p.click("#theme")
	if dark := p.colour(0.5, 0); light[0] < 150 || dark[0] > 100 {
		t.Errorf("the root's colour went from %v to %v", light, dark)
	}
}

func TestNamesStayText(t *testing.T) {
	names := []string{`</script><script>document.title="x"</script>`, `<!--<script>`, `<img src="missing.png" onerror="throw 1">`, `{{script}} {{data}} &amp;`, "__proto__"}
	const comm, title = "<b>bold</b>", "</title><i>{{data}}</i>"
	p := open(t, flame(t, "--title", title, "-i", testprofile.Write(t, []testprofile.Hit{{Comm: comm, Stack: append(names, "\x1b[1m\xff"), Samples: 3}})))
	p.shows("#rows", append(names, `\x1b[1m\xff`)...)
	p.shows("#thread", comm)
	p.shows("h1", title)
	p.press("g" + kb.ArrowUp)
	for _, name := range names {
		p.press(kb.ArrowUp + "a")
		p.shows("#tooltip", name)
		p.shows("#name", name)
	}
	if n := evaluate[int](p, `document.querySelectorAll('img, i, script').length`); n != 2 {
		t.Errorf("the page has %d images, italics and scripts, not its own two scripts", n)
	}
}

func TestDiff(t *testing.T) {
	before := testprofile.Write(t, []testprofile.Hit{hit("v1", "main a", 200), hit("v1", "main b", 400), hit("v1", "main c", 300), hit("v1", "main gone", 100)})
	after := testprofile.Write(t, []testprofile.Hit{hit("v2", "main c", 620), hit("v2", "main b", 380), hit("v2", "main a", 1000)})
	p := open(t, flame(t, "--diff", before, "-i", after))
	p.choose("#measure", 1)
	p.shows("#rows", "+30.00% +30.00% 20.00% 50.00% a -21.00% -21.00% 40.00% 19.00% b -10.00% -10.00% 10.00% 0.00% gone ~+1.00%")
	grew, shrank, noise := p.colour(0.3, 2), p.colour(0.6, 2), p.colour(0.9, 2)
	if grew[0] < grew[2]+50 || shrank[2] < shrank[0]+50 || max(noise[0]-noise[2], noise[2]-noise[0]) > 20 {
		t.Errorf("growth is %v, shrinking %v and noise %v", grew, shrank, noise)
	}
	p.click("#old")
	x, y := p.at(0.95, 2)
	p.do(chromedp.MouseEvent("mouseMoved", x, y))
	p.shows("#tooltip", "gone", "-10.00%", "New: 0.00%")
}

func TestSharesRoundAsInReport(t *testing.T) {
	p := open(t, flame(t, "-i", testprofile.Write(t, []testprofile.Hit{hit("app", "a", 28), hit("app", "b", 3), hit("app", "c", 1)})))
	p.shows("#rows", fmt.Sprintf("%.2f%% 3 3 ms b", 9.375), fmt.Sprintf("%.2f%% 1 1 ms c", 3.125))
}

func TestAnnotate(t *testing.T) {
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g", "-fomit-frame-pointer")
	p := open(t, flame(t, "-e", "cpu-clock", "--", program))
	p.click("#show-code")
	p.click("#fold")
	p.shows("#legend", "User", "Inlined")
	p.shows("#rows", "stir (inlined)", "outer", "main")
	p.search("light")
	p.click("#rows tr")
	p.shows("#listing", "sink * 69621", "0x10ff5")
	p.search("heavy")
	p.click("#rows tr")
	p.shows("#listing", "<b>stirred</b>", "0xbc8f")
	p.click("#instructions")
	p.shows("#listing .current", "work.c:7", "48271")
}

func TestAnnotateBPF(t *testing.T) {
	testenv.NeedRoot(t)
	p := open(t, flame(t, "-e", "cpu-clock", "--", testenv.Program(t, "internal/test/prog/bpfload"), "-burn", "200ms"))
	p.shows("#legend", "BPF")
	p.click("#show-code")
	p.search("burn_inner")
	p.click("#rows tr")
	p.shows("#listing", "inner = (inner ^ inner >> 7) * 48271;", "0xbc8f")
}

// wide has 50,000 distinct stacks of 10 to 29 frames, which share little.
func wide(t testing.TB) string {
	random := rand.New(rand.NewPCG(1, 2))
	hits := make([]testprofile.Hit, 50_000)
	for i := range hits {
		hits[i] = testprofile.Hit{Comm: "wide", Samples: 1}
		for depth := range 10 + i%20 {
			hits[i].Stack = append(hits[i].Stack, fmt.Sprint("function", random.IntN(min(1<<depth, 5000))))
		}
	}
	return flame(t, "-i", testprofile.Write(t, hits))
}

func TestManyStacks(t *testing.T) {
	p := open(t, wide(t))
	p.shows("#selection", "50,000 samples")
	if got := p.colour(0.5, 9); got == [3]int{} {
		t.Error("frames thinner than a pixel are not drawn")
	}
}

func BenchmarkManyStacks(b *testing.B) {
	p := open(b, wide(b))
	if _, err := chromedp.Call(p.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"}); err != nil {
		b.Fatal(err)
	}
	var opening, openingCPU, frames, longest, zoomCPU float64
	for b.Loop() {
		p.do(chromedp.Reload())
		opening += evaluate[float64](p, `new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))`)
		openingCPU += p.busy()
		p.press("g" + strings.Repeat(kb.ArrowUp, 5))
		p.settle()
		zoomCPU -= p.busy()
		gaps := evaluate[[]float64](p, `new Promise(done => {
			const times = [], frame = time => times.push(time) < 12 ? requestAnimationFrame(frame) : done(times.slice(1).map((time, i) => time - times[i]));
			document.getElementById('graph').dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'}));
			requestAnimationFrame(frame);
		})`)
		zoomCPU += p.busy()
		for _, gap := range gaps {
			frames, longest = frames+gap/float64(len(gaps)), max(longest, gap)
		}
	}
	b.ReportMetric(opening/float64(b.N), "ms/open")
	b.ReportMetric(frames/float64(b.N), "ms/zoom-frame")
	b.ReportMetric(openingCPU/float64(b.N), "cpu-ms/open")
	b.ReportMetric(zoomCPU/float64(b.N), "cpu-ms/zoom")
	b.ReportMetric(longest, "ms/longest-frame")
}

// busy returns the milliseconds that the page's thread has worked since it was loaded.
func (p *tab) busy() float64 {
	result, err := chromedp.Call(p.ctx, performance.GetMetrics, struct{}{})
	if err != nil {
		p.Fatal(err)
	}
	for _, metric := range result.Metrics {
		if metric.Name == "TaskDuration" {
			return 1000 * metric.Value
		}
	}
	p.Fatal("the browser has no TaskDuration")
	return 0
}
