package export_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/view/export"
)

func TestFoldedIsSortedAndSafe(t *testing.T) {
	p := profiles.Of(t, "tool;main;hash 1", "app;main;hash 2 7", "app;main;\x1b[2J 4", "app;main;hash 3")
	for i := range p.Frames {
		if p.Frames[i].Symbol == "hash" {
			p.Frames[i].Symbol = "[u8; 4]"
		}
	}
	var out bytes.Buffer
	if err := export.Folded(&out, p.Profile); err != nil {
		t.Fatal(err)
	}
	const want = "app;main;[u8: 4] 5\napp;main;\\x1b[2J 4\ntool;main;[u8: 4] 1\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestFirefox(t *testing.T) {
	p := profiles.Of(t, "app;main;hash 1 500", "tool;main 1 600", "app;main 1 700")
	// The interval and the start; then each thread's samples, stacks and strings.
	for about, want := range map[export.Recording]string{
		{Clock: true, Epoch: 2e9}: "{{0.0006 3000} [" +
			"{app 1 {[[1 0 0 500] [0 2 0 700]]} {[[<nil> 0] [0 1]]} [main (in app) hash (in app)]} " +
			"{tool 2 {[[0 1 0 600]]} {[[<nil> 0]]} [main (in app)]}]}",
		{}: "{{2 0} [" +
			"{app 1 {[[1 0 0 <nil>] [0 2 0 <nil>]]} {[[<nil> 0] [0 1]]} [main (in app) hash (in app)]} " +
			"{tool 2 {[[0 1 0 <nil>]]} {[[<nil> 0]]} [main (in app)]}]}",
	} {
		var out bytes.Buffer
		if err := export.Firefox(&out, p.Profile, p.Moments, about); err != nil {
			t.Fatal(err)
		}
		var got struct {
			Meta    struct{ Interval, StartTime float64 }
			Threads []struct {
				Name                string
				TID                 int
				Samples, StackTable struct{ Data [][]any }
				StringTable         []string
			}
		}
		if err := json.Unmarshal(out.Bytes(), &got); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%+v: %v\n got %v\nwant %s", about, err, got, want)
		}
	}
}

// The profiler fails on a frame whose category is not in the list.
func TestFirefoxHasACategoryForEachKindOfFrame(t *testing.T) {
	const categoryColumn = 7
	for kind, want := range map[stack.Kind]string{stack.User: "User", stack.Inlined: "Inlined", stack.Interpreted: "Interpreted"} {
		p := profiles.Of(t, "app;main 1")
		p.Frames[0].Kind = kind
		var out bytes.Buffer
		if err := export.Firefox(&out, p.Profile, p.Moments, export.Recording{}); err != nil {
			t.Fatal(err)
		}
		var got struct {
			Meta    struct{ Categories []struct{ Name string } }
			Threads []struct{ FrameTable struct{ Data [][]any } }
		}
		if err := json.Unmarshal(out.Bytes(), &got); err != nil {
			t.Fatal(err)
		}
		category, _ := got.Threads[0].FrameTable.Data[0][categoryColumn].(float64)
		if all := got.Meta.Categories; int(category) >= len(all) || all[int(category)].Name != want {
			t.Errorf("%s has the category %v of %v", want, category, all)
		}
	}
}
