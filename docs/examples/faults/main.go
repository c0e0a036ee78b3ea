// Faults counts what one function costs. See docs/guides/from-go.md.
package main

import (
	"fmt"
	"log"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
)

var numbers []int

func fill() {
	for i := range 1_000_000 {
		numbers = append(numbers, i)
	}
}

func main() {
	specs, err := pmu.System().Parse("page-faults,task-clock")
	if err != nil {
		log.Fatal(err)
	}
	counts, err := perf.Measure(specs, fill)
	if err != nil {
		log.Fatal(err)
	}
	for i, count := range counts {
		if value, counted := count.Scaled(); counted {
			fmt.Println(specs[i].Name, value)
		}
	}
}
