// Hottest prints the function with the most samples in perf.data. See docs/guides/from-go.md.
package main

import (
	"fmt"
	"log"

	"github.com/sideband-perf/sideband/profile"
)

func main() {
	samples, err := samplesByFunction("perf.data")
	if err != nil {
		log.Fatal(err)
	}
	hottest, most := "nothing", 0
	for function, n := range samples {
		if n > most {
			hottest, most = function, n
		}
	}
	fmt.Println(most, "samples in", hottest)
}

func samplesByFunction(path string) (map[string]int, error) {
	p, err := profile.Open(path, profile.Options{})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	samples := map[string]int{}
	for sample, err := range p.Samples() {
		if err != nil {
			return nil, err
		}
		samples[sample.Frames[0].Function]++
	}
	for _, warning := range p.Warnings() {
		log.Print(warning)
	}
	return samples, nil
}
