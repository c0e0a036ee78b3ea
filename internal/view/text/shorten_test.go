package text

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/test/profiles"
)

func TestLongNamesFitTheScreen(t *testing.T) {
	long := strings.Repeat("std::string,", 20)
	p := profiles.Of(t, "one;main;Crate<"+long+"Apple>::weigh 3", "one;main;Crate<"+long+"Pear>::weigh 2")
	shape := aggregate.Options{Events: []int{0}, Keys: []aggregate.Key{aggregate.Comm, aggregate.Symbol}, Trees: true}
	write := func(table Table) string {
		var b strings.Builder
		if err := table.Write(&b, aggregate.NewHistogram(p.Profile, shape), "cpu-clock"); err != nil {
			t.Fatal(err)
		}
		return b.String()
	}
	for _, hierarchy := range []bool{false, true} {
		text := write(Table{Screen: 80, Hierarchy: hierarchy})
		for line := range strings.SplitSeq(text, "\n") {
			if utf8.RuneCountInString(line) > 80 {
				t.Errorf("too long: %s", line)
			}
		}
		if !strings.Contains(text, "Apple>::weigh") || !strings.Contains(text, "Pear>::weigh") {
			t.Errorf("the rows look alike:\n%s", text)
		}
	}
	for _, whole := range []Table{{}, {Screen: 80, Verbose: true}, {Screen: 80, Separator: ";"}} {
		if text := write(whole); strings.Contains(text, "…") {
			t.Errorf("%+v shortens names:\n%s", whole, text)
		}
	}
}
