package profile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/sideband-perf/sideband/profile"
)

// Print every stack of a recording, sideband's or perf's.
func ExampleOpen() {
	p, err := profile.Open("perf.data", profile.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	for sample, err := range p.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		for _, frame := range sample.Frames {
			fmt.Println(frame.Function, frame.File, frame.Line)
		}
	}
}

// Find where a command spends its time, and say what the answer lacks.
func ExampleStart() {
	target := profile.Target{Command: []string{"go", "build", "./..."}, Events: "cpu-clock"}
	p, err := profile.Start(context.Background(), target, profile.Options{NoLines: true})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	nanoseconds := map[string]uint64{}
	for sample, err := range p.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		nanoseconds[sample.Frames[0].Function] += sample.Weight
	}
	fmt.Println(nanoseconds, p.Warnings())
}

// Sum a tracepoint's field by thread.
func ExampleSample_Field() {
	p, err := profile.Open("perf.data", profile.Options{}) // from: sideband record -e syscalls:sys_enter_write
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	written := map[string]uint64{}
	for sample, err := range p.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		if count, ok := sample.Field("count").Uint(); ok {
			written[sample.Comm] += count
		}
	}
	fmt.Println(written)
}
