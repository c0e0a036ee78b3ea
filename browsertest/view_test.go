package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
	"github.com/sideband-perf/sideband/record"
)

// view returns all that tells one view from another.
func (p *tab) view() string {
	p.Helper()
	p.do(chromedp.MouseEvent("mouseMoved", 1, 1))
	controls := evaluate[string](p, `[...document.querySelectorAll('select, input, [aria-pressed]')]
		.map(control => control.selectedOptions?.[0]?.text ?? control.getAttribute('aria-pressed') ?? control.value).join()`)
	return strings.Join([]string{controls, p.text("#summary"), p.text("#matched"), p.text("#panels")}, "\n")
}

func (p *tab) hasView(want, when string) {
	p.Helper()
	if got := p.view(); got != want {
		p.Errorf("%s, the view is\n%s\nand not\n%s", when, got, want)
	}
}

func TestMenusAndFiguresAgreeAfterLeaving(t *testing.T) {
	p := known(t)
	p.choose("#thread", 2)
	p.choose("#event", 1)
	want := p.view()
	evaluate[bool](p, `{ setTimeout(() => { location = 'about:blank' }); true }`)
	p.until(`location.href === 'about:blank'`)
	evaluate[bool](p, `{ setTimeout(() => history.back()); true }`)
	p.until(`document.querySelector('#rows tr') !== null`)
	p.settle()
	p.hasView(want, "after Back")
	p.shows("#selection", "1 sample (7 events)")
}

func TestTheAddressHoldsTheViewAndEachStepIsUndone(t *testing.T) {
	p := known(t)
	var views []string
	for _, step := range []func(){
		func() { p.zoom(0.6, 3) },
		func() { p.search("leaf") },
		func() { p.drag(0.2, 0.6) },
		func() { p.click("#invert") },
		func() { p.click("th:nth-child(2)") },
		func() { p.click("#hide") },
	} {
		views = append(views, p.view())
		step()
	}
	last := p.view()
	copied := open(t, strings.TrimPrefix(p.address(), "file://"))
	copied.hasView(last, "at the copied address")
	copied.press(kb.Escape + kb.Escape + kb.Escape + kb.Escape)
	copied.is("#selection", "100 samples (100 ms)")
	p.toFront()
	p.do(chromedp.Reload())
	p.settle()
	p.hasView(last, "after a reload")
	for i := len(views) - 1; i >= 0; i-- {
		p.undo()
		p.hasView(views[i], fmt.Sprint("after undoing step ", i))
	}
}

func TestASenselessAddressShowsTheWhole(t *testing.T) {
	page := flame(t, "-i", testprofile.Write(t, []testprofile.Hit{hit("app", "main a", 5)}))
	p := open(t, page+"#event=9&thread=x&from=NaN&to=-4&zoom=a.b&edits=constructor-x.hide&sort=-&chosen=__proto__")
	p.is("#selection", "5 samples (5 ms)")
	p.shows("#rows", "100.00% 100.00% 5 5 ms a")
}

func TestUndoingARangeKeepsTheZoom(t *testing.T) {
	p := known(t)
	p.zoom(0.2, 3)
	p.drag(0.75, 0.95) // which has no samples of the frame
	p.click("#whole")
	p.shows("#status", "Zoomed to a: 40.00%")
}

func TestKeysWorkAfterAMenu(t *testing.T) {
	p := known(t)
	evaluate[bool](p, `{ document.getElementById('thread').focus(); true }`)
	p.choose("#thread", 1)
	p.press("i")
	p.shows("#invert[aria-pressed=true]", "Inverted")
}

func TestTooltipFollowsAScroll(t *testing.T) {
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprint("level", i+2))
	}
	p := open(t, flame(t, "-i", testprofile.Write(t, []testprofile.Hit{{Comm: "deep", Stack: names, Samples: 1}})))
	p.hover(0.5, 5)
	p.is("#tooltip b", "level5")
	evaluate[int](p, `document.getElementById('scroller').scrollTop -= %d`, 10*row)
	p.settle()
	p.is("#tooltip b", "level15")
	p.search("level90") // which brings it to the middle
	p.settle()
	if got := p.text("#tooltip b"); len(got) != len("level90") || got < "level70" {
		t.Errorf("after a search for level90, the pointer is on %s", got)
	}
}

func TestCallersAndCallees(t *testing.T) {
	p := known(t)
	p.chooseRow("leaf")
	p.is("#calls", "Called by 40.00% a 30.00% b Calls None")
	p.click("#callers button:last-child")
	p.is("#name", "b")
	p.is("#calls", "Called by 50.00% main 30.00% b Calls 30.00% leaf 30.00% b")
}

func TestTheTableAndTheInvertedGraphFollowTheZoom(t *testing.T) {
	p := known(t)
	p.zoom(0.6, 3)
	p.shows("#rows", "30.00% 30.00% 30 30 ms leaf 0.00% 30.00% 0 0 main")
	p.press("ig" + kb.ArrowDown + kb.ArrowDown)
	p.shows("#steps", "Under b")
	p.shows("#tooltip", "b Kernel", "30.00%")
	p.press("i")
	p.shows("#status", "Zoomed to b")
}

func TestEdits(t *testing.T) {
	p := known(t)
	for _, c := range []struct{ edit, first, rest string }{
		{"#focus", "30.00% 30.00% 30 30 ms leaf", "20.00% 50.00% 20 20 ms b"},
		{"#collapse", "50.00% 50.00% 50 50 ms b", "40.00% 40.00% 40 40 ms leaf"},
		{"#hide", "70.00% 70.00% 70 70 ms leaf", "30.00% 100.00% 30 30 ms main"},
		{"#drop", "40.00% 40.00% 40 40 ms leaf", "10.00% 50.00% 10 10 ms main"},
	} {
		p.chooseRow("b")
		p.click(c.edit)
		p.shows("#rows", c.first+" "+c.rest)
		p.click("#steps button")
		p.shows("#rows", "70.00% 70.00% 70 70 ms leaf 20.00% 50.00%")
	}
	p.hover(0.6, 3)
	p.press("o")
	p.hover(0.5, 1) // Both threads' calls of b are now one root.
	p.shows("#tooltip", "b Kernel", "50.00%")
}

func TestSearchTakesWhatIsShown(t *testing.T) {
	p := open(t, flame(t, "-i", testprofile.Write(t, []testprofile.Hit{
		hit("app", "malloc", 1), hit("app", "memmove", 2), hit("app", "cmd/compile/internal/ssa.Compile", 4), hit("app", "operator|", 3),
	})))
	for query, want := range map[string]string{
		"malloc|memmove": "Matched 30.00%", `/^ssa\./`: "Matched 40.00%", "^m.*e$": "Matched 20.00%", "operator|": "Matched 30.00%",
		"absent": "Matched 0.00%. No function has such a name",
	} {
		p.search(query)
		p.is("#matched", want)
		p.undo()
	}
}

func TestTemplatesCanBeToldApart(t *testing.T) {
	class := "std::__detail::_Executor<__gnu_cxx::__normal_iterator<char const*, " + strings.Repeat("std::allocator<char>, ", 20)
	names := []string{class + "int>, true>::_M_dfs", class + "int>, false>::_M_dfs", class + "int>, true>::_M_rep_once_more"}
	var hits []testprofile.Hit
	for i, name := range names {
		hits = append(hits, testprofile.Hit{Comm: "app", Stack: []string{name}, Samples: 3 - i})
	}
	p := open(t, flame(t, "-i", testprofile.Write(t, hits)))
	p.search("_Executor<")
	for i, want := range []string{"_M_dfs true", "_M_dfs false", "_M_rep_once_more"} {
		p.is(fmt.Sprintf("#rows tr:nth-child(%d) .name", i+1), "std::__detail::_Executor<…>::"+want)
	}
	p.click("#copy")
	if got := evaluate[string](p, `getSelection().toString()`); got != names[0] {
		t.Errorf("the name to copy is %q", got)
	}
	p.hover(0.99, 2)
	p.is("#tooltip b", names[2])
	p.shows("#status", "::_M_rep_once_more: 16.67%")
}

func TestProcessesHoldTheirThreads(t *testing.T) {
	samples := func(pid, tid int32, comm string, n int) (records []record.Record) {
		records = append(records, &record.Comm{PID: pid, TID: tid, Name: comm})
		for range n {
			s := &record.Sample{Mode: record.ModeKernel, IP: 1 << 12, Period: 1e6}
			s.ID, s.PID, s.TID, s.Time = 1, pid, tid, 2e9
			records = append(records, s)
		}
		return records
	}
	extra := append(samples(10, 10, "compile", 4), samples(10, 11, "worker", 2)...)
	extra = append(extra, samples(20, 20, "compile", 3)...)
	p := open(t, flame(t, "-i", testprofile.Write(t, []testprofile.Hit{hit("go", "main", 1)}, extra...)))
	p.is("#process", "All processes (3) Every compile (90.00%) compile 10 (60.00%) compile 20 (30.00%) go 1 (10.00%)")
	p.choose("#process", 1)
	p.shows("#selection", "9 samples")
	p.choose("#process", 2)
	p.is("#thread", "All threads (2) compile 10 (40.00%) worker 11 (20.00%)")
	p.choose("#thread", 2)
	p.shows("#selection", "2 samples")
}

func TestAnotherEventHasItsOwnFunction(t *testing.T) {
	p := known(t)
	p.chooseRow("leaf")
	p.choose("#event", 1)
	p.is("#name", "fault")
}

func TestComparisonOfTimes(t *testing.T) {
	often := func(stack string, milliseconds int) testprofile.Hit {
		return testprofile.Hit{Comm: "app", Stack: strings.Fields(stack), Samples: 10 * milliseconds, Period: 1e5}
	}
	before := testprofile.Write(t, []testprofile.Hit{often("a", 67), often("b", 200), often("c", 10), often("d", 20)})
	after := testprofile.Write(t, []testprofile.Hit{often("a", 43), often("b", 20), often("c", 20), often("d", 21)})
	p := open(t, flame(t, "--diff", before, "-i", after))
	p.is("#legend", "Slower Faster Within noise Noise is that of sampling. Runs can differ by more")
	p.shows("#rows", "-180 ms -180 ms 200 ms 20 ms b -24 ms -24 ms 67 ms 43 ms a +10 ms", "~+1 ms")
	p.hover(0.2, 1)
	p.shows("#tooltip", "-24 ms, faster")
	if colour := p.colour(0.3, 1); colour[2] < colour[0]+50 {
		t.Errorf("a function that got faster has the colour %v", colour)
	}
	p.is("#rows .swatch, #rows tr:nth-child(2) .shrank", "-24 ms") // The table has no colours but the legend's.
	p.click("th")
	p.is("#rows .name", "c")
	p.click("th")
	p.is("#rows .name", "b")
	p.choose("#measure", 1)
	p.shows("#legend", "Share grew")
	p.chooseRow("a")
	p.shows("#rows [aria-current=true] .grew", "+18.79%")
}

func TestCutStacks(t *testing.T) {
	whole, cut := hit("app", "start_thread work", 210), hit("app", "work", 790)
	cut.Cut = true
	mostlyCut := testprofile.Write(t, []testprofile.Hit{whole, cut})
	p := open(t, flame(t, "-i", mostlyCut))
	p.is("#cut.worry", "Cut stacks: 79.00%")
	p.hover(0.3, 2)
	p.shows("#tooltip", "[cut stacks]", "79.00%")

	whole.Samples, cut.Samples = 980, 20
	fewCut := testprofile.Write(t, []testprofile.Hit{whole, cut})
	p = open(t, flame(t, "--diff", fewCut, "-i", mostlyCut))
	p.is("#cut", "Cut stacks: 2.00% → 79.00%")
	p.shows("#warnings", "totals cannot be compared")
	p.shows("#rows", "?-770 ms")
	p.is("#rows .shrank, #rows .grew", "")
	p.hover(0.3, 2)
	p.shows("#tooltip", "+770 ms, which cut stacks could explain")
	for _, width := range []int64{600, 800, 910, 1000, 1230} {
		p.do(chromedp.EmulateViewport(width, 800))
		p.settle()
		hidden := evaluate[[]string](p, `[...document.querySelectorAll('html, #facts, #account, #cut, #warnings, #selection, #functions')]
			.filter(part => !part.getClientRects().length || part.scrollWidth > part.clientWidth).map(part => part.id || 'page')`)
		if name := p.box("#rows .name").Width; name < 130 || len(hidden) > 0 {
			t.Errorf("in a window of %d pixels, a function's name has %g, and these are cut or hidden: %v", width, name, hidden)
		}
	}
	open(t, flame(t, "--diff", fewCut, "-i", fewCut)).is("#warnings", "")
}

func TestAnInlinedFrameOpensItsOwnLines(t *testing.T) {
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g")
	p := open(t, flame(t, "-e", "cpu-clock", "--", program))
	p.search("stir")
	p.shows("#matched", "Unfold")
	p.click("#fold")
	p.chooseRow("stir")
	p.click("#show-code")
	p.shows("#code-note", "Its own lines in heavy")
	if got := p.text("#listing"); !strings.Contains(got, "48271") || strings.Contains(got, "void heavy") {
		t.Errorf("the lines of stir are %q", got)
	}
}
