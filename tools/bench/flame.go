package main

import "fmt"

// flame races the whole page against the first of the three tools that perf needs for one.
func (b *bench) flame() error {
	const goal = 5
	name, err := b.profile()
	if err != nil {
		return err
	}
	samples, _, err := b.count(name)
	if err != nil {
		return err
	}
	costs, err := b.medians(7, []string{b.perf, "script", "-i", name}, []string{b.sideband, "flame", "-i", name})
	if err != nil {
		return err
	}
	ratio := costs[0].wall.Seconds() / costs[1].wall.Seconds()
	fmt.Printf("\n%-42s %21s %21s\n", fmt.Sprintf("Flame graph of %d samples", samples), "perf script", "sideband flame")
	fmt.Printf("  %-40s %v %v %6.1fx  %s\n", "from perf.data to the finished page", costs[0], costs[1], ratio, b.verdict(fmt.Sprintf("%dx", goal), ratio >= goal))
	return nil
}
