package perfdata_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Write a compressed recording, and read its samples back in time order.
func Example() {
	events := []perfdata.Event{{
		Name: "cpu-clock",
		Attr: record.Attr{Type: record.PMUSoftware, SampleType: record.SampleIP | record.SampleTime},
	}}
	var pipe bytes.Buffer
	w, err := perfdata.NewWriter(&pipe, events, perfdata.Header{Hostname: "build-1"}, perfdata.Options{Pipe: true, Compression: 1})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(
		w.WriteRecord(&record.Sample{Stamp: record.Stamp{Time: 20}, IP: 0x2000}),
		w.WriteRecord(&record.Sample{Stamp: record.Stamp{Time: 10}, IP: 0x1000}),
		w.Close(),
	); err != nil {
		log.Fatal(err)
	}

	r, err := perfdata.NewReader(&pipe) // or perfdata.Open("perf.data")
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	var sample record.Sample
	for raw, err := range record.Order(r.Records(), r.Layout()) {
		if err != nil {
			log.Fatal(err)
		}
		if raw.Type != record.TypeSample {
			continue
		}
		if err := r.Layout().Sample(raw, &sample); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s %#x\n", r.Header().Hostname, r.Events()[sample.Event].Name, sample.IP)
	}
	for _, warning := range r.Warnings() {
		fmt.Println(warning)
	}
	// Output:
	// build-1 cpu-clock 0x1000
	// build-1 cpu-clock 0x2000
}
