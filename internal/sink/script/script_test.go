package script_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/sink/script"
	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/view/lines"
)

// run returns the words that are printed, and then those of the notices.
func run(t *testing.T, source *synthetic.Recording, fields string, o script.Options) (string, error) {
	t.Helper()
	if err := o.View.Choice.Add(fields); err != nil {
		t.Fatal(err)
	}
	var out, notices strings.Builder
	o.Request.Name = "the file"
	o.Request.Notice = func(text string) { notices.WriteString(" " + text) }
	p, err := script.New(source, o)
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(p.Print(&out), p.Close())
	return strings.Join(strings.Fields(out.String()+notices.String()), " "), err
}

func TestPrint(t *testing.T) {
	source := profiles.Recording(t, "app;main;hash 2", "tool;main 1")
	only := func(f filter.Filter) (o script.Options) {
		o.Request.Filter = f
		return o
	}
	for _, c := range []struct {
		fields  string
		options script.Options
		want    string
	}{
		{"comm,ip,sym", script.Options{}, "app 108 hash 8 main app 108 hash 8 main tool 8 main"},
		{"ip,sym", script.Options{View: lines.Options{HideChains: true}}, "10108 hash 10108 hash 10008 main"},
		{"time", script.Options{}, "1.000000: 1.001000: 1.002000:"},
		{"time", script.Options{Times: script.SinceFirst}, "0.000000: 0.001000: 0.002000:"},
		{"time", script.Options{Times: script.SincePrevious}, "0.000000: 0.001000: 0.001000:"},
		{"comm", only(filter.Filter{PIDs: []int32{2}}), "tool"},
		{"comm", only(filter.Filter{Symbols: filter.Names{"hash": true}}), "app app"},
		{"comm", only(filter.Filter{PIDs: []int32{9}}), "none of the 3 samples of the file was selected"},
	} {
		if got, err := run(t, source, c.fields, c.options); err != nil || got != c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestWhatPrecedesAnErrorIsPrinted(t *testing.T) {
	source := profiles.Recording(t, "app;main 2")
	source.Err = errors.New("the disk failed")
	if got, err := run(t, source, "comm", script.Options{}); got != "app app" || !errors.Is(err, source.Err) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestManyCoresKeepTheOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	want := make([]string, 20000)
	for i := range want {
		want[i] = fmt.Sprintf("%d.%03d000:", 1+i/1000, i%1000)
	}
	got, err := run(t, profiles.Recording(t, "app;main 20000"), "time", script.Options{})
	if err != nil || got != strings.Join(want, " ") {
		t.Errorf("the samples are not each printed once, in order: %v", err)
	}
}
