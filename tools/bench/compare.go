package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"
)

var compareTrials = flag.Int("trials", 20, "how often the suite compare repeats each comparison; half as often for the long ones")

type comparedRow struct {
	Name, Verdict string
	Change        struct{ Low, High float64 }
}

func (r comparedRow) differs() bool { return r.Verdict != "cannot tell" }

// comparison is the JSON of sideband compare.
type comparison struct {
	Measures []comparedRow
	Profile  struct{ Functions []comparedRow }
}

func (c comparison) cpuTime() comparedRow { return c.Measures[1] }

// A compareCase is a comparison whose right verdict is known.
type compareCase struct {
	name    string
	args    []string
	trials  int
	percent int // of the trials, that must be right
	right   func(comparison) bool
}

// compare measures how often the verdicts are right.
func (b *bench) compare() error {
	program, err := b.workload("steady")
	if err != nil {
		return err
	}
	const probe = 30_000
	costs, err := b.medians(5, []string{program, strconv.Itoa(probe), "0", "0"})
	if err != nil {
		return err
	}
	third := float64(probe*100*time.Millisecond) / float64(costs[0].cpu) / 3
	steady := func(first, second, last float64) string {
		return fmt.Sprintf("%s %.0f %.0f %.0f", program, first*third, second*third, last*third)
	}
	short := steady(0.1, 0.1, 0.1)
	equal := func(c comparison) bool { return !slices.ContainsFunc(c.Measures, comparedRow.differs) }
	slower := func(c comparison) bool { return c.cpuTime().Verdict == "worse" }
	onlySecond := func(c comparison) bool {
		named := slices.DeleteFunc(c.Profile.Functions, func(r comparedRow) bool { return !r.differs() })
		return len(named) == 1 && named[0].Name == "second" && named[0].Verdict == "worse"
	}
	many, few := max(1, *compareTrials), max(1, *compareTrials/2)
	fmt.Printf("\n%-52s %9s %22s\n", "Verdicts of compare", "right", "CPU time's interval")
	err = b.compareCases(
		compareCase{"100 ms, 5% more work, 30 runs", []string{"-r30", steady(1, 1, 1), steady(1.05, 1.05, 1.05)}, few, 90, slower},
		compareCase{"100 ms, 10% more in one function, --profile", []string{"-r30", "--profile", steady(1, 1, 1), steady(1, 1.1, 1)}, few, 90, onlySecond},
		compareCase{"10 ms, equal, 30 runs", []string{"-r30", short, short}, many, 95, equal},
		compareCase{"10 ms, equal, varying by 50%, 30 runs", []string{"-r30", short + " 50", short + " 50"}, many, 95, equal},
		compareCase{"10 ms, equal, varying by 50%, free to stop early", []string{"--time-limit=1500ms", short + " 50", short + " 50"}, many, 95, equal},
	)
	if err != nil {
		return err
	}
	for range runtime.NumCPU() {
		load := b.command(program, "1000000000", "0", "0")
		if err := load.Start(); err != nil {
			return err
		}
		defer func() {
			_ = load.Process.Kill()
			_ = load.Wait() // It reports the kill.
		}()
	}
	return b.compareCases(
		compareCase{"10 ms, equal, all CPUs busy, free to stop early", []string{"--time-limit=2s", short, short}, many, 95, equal})
}

func (b *bench) compareCases(cases ...compareCase) error {
	for _, c := range cases {
		right := 0
		var widths []float64
		for range c.trials {
			out, err := output(b.command(b.sideband, append([]string{"compare", "--json"}, c.args...)...))
			if err != nil {
				return err
			}
			var result comparison
			if err := json.Unmarshal([]byte(out), &result); err != nil {
				return err
			}
			widths = append(widths, result.cpuTime().Change.High-result.cpuTime().Change.Low)
			if c.right(result) {
				right++
			}
		}
		width := median(widths, func(w float64) float64 { return w })
		fmt.Printf("  %-50s %3d of %2d %21.1f%%  %s\n", c.name, right, c.trials, width,
			b.verdict(fmt.Sprintf("%d%%", c.percent), 100*right >= c.percent*c.trials))
	}
	return nil
}
