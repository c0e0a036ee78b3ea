// Package browsertest drives the flame graph's page in headless Chromium. It is a module
// of its own, so that the browser's driver is no dependency of sideband.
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
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var browser context.Context // starts with the first tab

func TestMain(m *testing.M) {
	// testenv builds programs in the module that holds the working folder.
	if err := os.Chdir(".."); err != nil {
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
	testenv.Run(t, testenv.Sideband(t), append([]string{"flame", "-o", path}, args...)...)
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
			if e.Request.URL != url && !strings.HasPrefix(e.Request.URL, "data:") {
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
