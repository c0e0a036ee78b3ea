package object

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/perfdata"
)

func TestTiersShareAName(t *testing.T) {
	for name, want := range map[string]string{
		"JS:~get total /srv/my shop/a.js:3:70":         "get total /srv/my shop/a.js:3:70",
		"JS:*'run node:path:94:25":                     "run node:path:94:25",
		"JS:+run file:///a.mjs:1:15":                   "run file:///a.mjs:1:15",
		"LazyCompile:run /a.js:1:15":                   "run /a.js:1:15",
		"Eval:~ /a.js:1:1":                             "<anonymous> /a.js:1:1",
		"JS:fib-12-liftoff":                            "fib-12",
		"int64 [app] Shop::Run(int32)[OptimizedTier1]": "int64 [app] Shop::Run(int32)",
		"void [app] Shop::Run(int32[])":                "",
		"RegExp:a b:1:2":                               "",
		"py::run:/a.py":                                "",
		"JS:":                                          "",
	} {
		if got, tiered := withoutTier(name); tiered != (want != "") || tiered && got != want || !tiered && got != name {
			t.Errorf("%q gives %q, %v", name, got, tiered)
		}
	}
}

func TestDatedMapTellsFunctionsAtOneAddressApart(t *testing.T) {
	const second = 1e9
	file, err := os.Create(filepath.Join(t.TempDir(), "map"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	picker := NewJITPicker(perfdata.FromPerfMap)
	picker.Hit(0x1004)
	var warnings string
	store := NewStore(Options{Warn: func(text string) { warnings += text }})
	for i, line := range []string{"1000 10 JS:*early a.js:1:1\n", "", "1000 20 JS:^late a.js:2:1\n"} {
		if _, err := file.WriteString(line); err != nil {
			t.Fatal(err)
		}
		picker.Date(uint64(100+i) * second)
		list, err := picker.Take(file, false)
		if err != nil {
			t.Fatal(err)
		}
		store.Carry(perfdata.Symbols{Source: perfdata.FromPerfMap, PID: 7, List: list})
	}
	j := store.JITOf(&machine.Object{PID: 7})
	for time, want := range map[uint64]string{50 * second: "early", 101*second - 1: "early", 102 * second: "late"} {
		if got, _, _ := j.Symbol(Key{}, 0x1004, j.Listed(0x1004, time)); !strings.HasPrefix(got.Name, want) || warnings != "" {
			t.Errorf("at %d: %q, want %s. %s", time, got.Name, want, warnings)
		}
	}
	if got, _, _ := j.Symbol(Key{}, 0x1004, 0); got.Name != "late a.js:2:1" || !strings.Contains(warnings, "-k mono") {
		t.Errorf("without a time: %q, and the warnings %q", got.Name, warnings)
	}
}
