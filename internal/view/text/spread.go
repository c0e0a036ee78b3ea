package text

import (
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// WriteSpread prints how some weights are spread: their percentiles, and how many lie
// between each two powers of 2. It sorts them.
func WriteSpread(w io.Writer, title string, of unit.Unit, weights []uint64) error {
	if len(weights) == 0 {
		return nil
	}
	slices.Sort(weights)
	figure := func(n uint64) string {
		if of == unit.Nanoseconds {
			return shortDuration(time.Duration(n))
		}
		return strconv.FormatUint(n, 10)
	}
	percentile := func(p int) string { return figure(weights[(len(weights)*p+99)/100-1]) }
	var counts [65]int
	for _, weight := range weights {
		counts[bits.Len64(weight)]++
	}
	least, most := weights[0], weights[len(weights)-1]

	var out strings.Builder
	fmt.Fprintf(&out, "# %s: %d samples\n", safe.Text(title), len(weights))
	fmt.Fprintf(&out, "# min %s, p50 %s, p90 %s, p99 %s, max %s\n#\n",
		figure(least), percentile(50), percentile(90), percentile(99), figure(most))
	fmt.Fprintf(&out, "# %10s %10s %10s\n", "From", "To", "Samples")
	const barWidth = 40
	tallest := slices.Max(counts[:])
	for size := bits.Len64(least); size <= bits.Len64(most); size++ {
		last := uint64(1)<<size - 1
		bar := strings.Repeat("#", (counts[size]*barWidth+tallest-1)/tallest)
		line := fmt.Sprintf("  %10s %10s %10d  %s", figure(last-last/2), figure(last), counts[size], bar)
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := io.WriteString(w, out.String()+"\n")
	return err
}

// shortDuration keeps three digits.
func shortDuration(d time.Duration) string {
	step := time.Duration(1)
	for d/step >= 1000 {
		step *= 10
	}
	return d.Round(step).String()
}
