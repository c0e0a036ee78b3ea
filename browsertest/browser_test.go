// Package browsertest drives the flame graph's page in headless Chromium and Firefox. It is
// a module of its own, so that the browser's driver is no dependency of sideband.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var (
	browser context.Context // starts with the first tab
	scratch string          // a folder that lasts for all the tests
)

// sideband builds the command once, since linking it takes longer than most tests do.
func sideband(t testing.TB) string {
	t.Helper()
	path := filepath.Join(scratch, "sideband")
	if _, err := os.Stat(path); err != nil {
		testenv.Run(t, "cp", testenv.Sideband(t), path)
	}
	return path
}

func TestMain(m *testing.M) {
	// testenv builds programs in the module that holds the working folder.
	if err := os.Chdir(".."); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	var err error
	if scratch, err = os.MkdirTemp("", "browsertest"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	var closeBrowser context.CancelFunc
	browser, closeBrowser = chromedp.NewContext(allocator)
	status := m.Run()
	closeBrowser()
	stop()
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}

// A tab fails its test if the page throws, breaks its policy or asks for anything.
type tab struct {
	testing.TB
	ctx context.Context
}

// flame runs sideband flame, and returns the page's path.
func flame(t testing.TB, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "flame.html")
	testenv.Run(t, sideband(t), append([]string{"flame", "-o", path}, args...)...)
	return path
}

func open(t testing.TB, path string) *tab {
	t.Helper()
	testenv.Tool(t, "chromium")
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	ctx, closeTab := chromedp.NewContext(browser)
	var mutex sync.Mutex
	var faults []string
	t.Cleanup(func() {
		closeTab()
		mutex.Lock()
		defer mutex.Unlock()
		for _, fault := range faults {
			t.Error(fault)
		}
	})
	url := "file://" + path
	err := chromedp.Listen(ctx, func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(url, e.Request.URL) && !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, "the page asked for "+e.Request.URL)
			}
		case *runtime.EventExceptionThrown:
			faults = append(faults, "the page threw "+e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if e.Entry.Level == log.EntryLevelError {
				faults = append(faults, "the browser logged "+e.Entry.Text)
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	p := &tab{t, ctx}
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	p.settle()
	return p
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		p.Fatal(err)
	}
}

func evaluate[T any](p *tab, format string, args ...any) T {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	if err != nil {
		p.Fatal(err)
	}
	return value
}

// settle outlasts a zoom on the page's own clock, and then waits for it to be drawn.
func (p *tab) settle() {
	p.Helper()
	evaluate[bool](p, `new Promise(done => setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(() => done(true))), 200))`)
}

// text returns what an element shows, with single spaces.
func (p *tab) text(selector string) string {
	p.Helper()
	return strings.Join(strings.Fields(evaluate[string](p, `document.querySelector(%q)?.innerText ?? ''`, selector)), " ")
}

func (p *tab) shows(selector string, parts ...string) {
	p.Helper()
	got := p.text(selector)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			p.Errorf("%s lacks %q: %.2000q", selector, part, got)
		}
	}
}

type box struct{ Left, Top, Width, Height float64 }

func (p *tab) box(selector string) box {
	p.Helper()
	return evaluate[box](p, `(({left, top, width, height}) => ({Left: left, Top: top, Width: width, Height: height}))(document.querySelector(%q).getBoundingClientRect())`, selector)
}

func (p *tab) click(selector string) {
	p.Helper()
	b := p.box(selector)
	p.do(chromedp.MouseClickXY(b.Left+b.Width/2, b.Top+b.Height/2))
}

func (p *tab) press(keys string) {
	p.Helper()
	p.do(chromedp.KeyEvent(keys))
}

func (p *tab) choose(menu string, index int) {
	p.Helper()
	evaluate[bool](p, `{ const menu = document.querySelector(%q); menu.selectedIndex = %d; menu.dispatchEvent(new Event('change')) }`, menu, index)
}

const row = 18

// at returns the point that lies a share of the way across the graph, some rows from its bottom.
func (p *tab) at(share float64, depth int) (x, y float64) {
	p.Helper()
	b := p.box("#graph")
	return b.Left + share*b.Width, b.Top + b.Height - row*(float64(depth)+0.5)
}

// colour returns the graph's red, green and blue there, above the text.
func (p *tab) colour(share float64, depth int) [3]int {
	p.Helper()
	p.settle()
	return evaluate[[3]int](p, `{ const c = document.getElementById('graph');
		[...c.getContext('2d').getImageData(%g * c.width, c.height - %d + 2, 1, 1).data].slice(0, 3) }`, share, row*(depth+1))
}

// search presses the slash by script, since the driver would type it as well.
func (p *tab) search(query string) {
	p.Helper()
	evaluate[bool](p, `document.body.dispatchEvent(new KeyboardEvent('keydown', {key: '/', bubbles: true}))`)
	p.press(query)
}

// until waits for a condition of the page, which may be loading meanwhile.
func (p *tab) until(format string, args ...any) {
	p.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool](condition)); err == nil && holds {
			return
		}
	}
	p.Fatalf("it never came true that %s", condition)
}

func (p *tab) address() string {
	p.Helper()
	return evaluate[string](p, `location.href`)
}

// undo presses Escape, and waits for the browser to go back.
func (p *tab) undo() {
	p.Helper()
	evaluate[bool](p, `{ window.undone = false; addEventListener('popstate', () => { undone = true }, {once: true}); true }`)
	p.press(kb.Escape)
	p.until(`undone`)
}

// hover moves the pointer to a frame of the upright graph.
func (p *tab) hover(share float64, depth int) {
	p.Helper()
	x, y := p.at(share, depth)
	p.do(chromedp.MouseEvent("mouseMoved", x, y))
}

func (p *tab) zoom(share float64, depth int) {
	p.Helper()
	p.do(chromedp.MouseClickXY(p.at(share, depth)))
	p.settle()
}

// drag selects the range between two shares of the timeline.
func (p *tab) drag(from, to float64) {
	p.Helper()
	b := p.box("#timeline")
	p.do(chromedp.DragAndDropXY(b.Left+b.Width*from, b.Top+10, b.Left+b.Width*to, b.Top+10))
}

// chooseRow clicks the row of a function.
func (p *tab) chooseRow(name string) {
	p.Helper()
	evaluate[bool](p, `{ [...document.querySelectorAll('#rows tr')].find(row => row.title.startsWith(%q)).click(); true }`, name+"\n")
}

// is compares all that an element shows.
func (p *tab) is(selector, want string) {
	p.Helper()
	if got := p.text(selector); got != want {
		p.Errorf("%s shows %.2000q, not %q", selector, got, want)
	}
}

func (p *tab) toFront() {
	p.Helper()
	if _, err := chromedp.Call(p.ctx, page.BringToFront, struct{}{}); err != nil {
		p.Fatal(err)
	}
}
