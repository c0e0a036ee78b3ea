package browsertest

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

func TestWallClockTime(t *testing.T) {
	p := open(t, flame(t, "--wall", "-i", testprofile.WriteWaits(t)))
	p.is("#selection", "200 ms")
	if running, waiting := p.colour(0.05, 0), p.colour(0.5, 0); running[0] <= running[2] || waiting[0] >= waiting[2] {
		t.Errorf("running time is %v, and waiting time %v", running, waiting)
	}
	p.click(`#parts [value="cpu"]`)
	p.is("#selection", "30 ms")
	p.click(`#parts [value="waiting"]`)
	p.is("#selection", "170 ms")
	p.click("#busy")
	p.is("#selection", "70 ms")
	p.undo()

	p.shows("#leave-out", "poll (100 ms)", "lock (60 ms)")
	p.choose("#leave-out", 1)
	p.shows("#steps", "Dropped: poll")
	p.shows("#rows tr", "lock")
	p.undo()

	lanes := p.box("#lanes")
	p.do(chromedp.MouseClickXY(lanes.Left+lanes.Width/2, lanes.Top+lanes.Height*3/4))
	p.is("#selection", "100 ms")
}
