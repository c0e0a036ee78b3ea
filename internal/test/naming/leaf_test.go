package naming

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestLinkRegisterGivesALeafItsCaller(t *testing.T) {
	if runtime.GOARCH != "arm64" {
		t.Skip("needs arm64")
	}
	path := filepath.Join(t.TempDir(), "perf.data")
	chain := testenv.Program(t, "internal/test/prog/chain")
	testenv.Run(t, testenv.Sideband(t), "record", "--no-bpf-event", "-e", "cpu-clock:u", "-g", "-o", path, chain, "100")
	samples := map[string]int{}
	for _, stack := range stacksOf(t, path) {
		if _, inner, ok := strings.Cut(stack, "runtime.main;"); ok && strings.Contains(inner, "main.outer") {
			samples[inner]++
		}
	}
	const whole = "main.main;main.outer;main.inner;main.leaf"
	if samples[whole] < 20 {
		t.Errorf("few stacks are %s: %v", whole, samples)
	}
	isForeign := func(function string) bool { return !strings.HasPrefix(function, "main.") }
	for stack := range samples {
		inRuntime := slices.ContainsFunc(strings.Split(stack, ";"), isForeign)
		if !inRuntime && !strings.HasPrefix(whole, stack) {
			t.Errorf("%d samples have a stack that never existed: %s", samples[stack], stack)
		}
	}
}
