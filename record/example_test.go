package record_test

import (
	"encoding/binary"
	"fmt"
	"log"

	"github.com/sideband-perf/sideband/record"
)

func ExampleLayout_Decode() {
	layout := record.NewLayout(binary.NativeEndian)
	if err := layout.Add(record.Attr{}, nil); err != nil {
		log.Fatal(err)
	}
	raw, err := layout.Encode(&record.Comm{PID: 7, TID: 7, Name: "make"}, nil)
	if err != nil {
		log.Fatal(err)
	}

	decoded, err := layout.Decode(raw)
	if err != nil {
		log.Fatal(err)
	}
	if comm, ok := decoded.(*record.Comm); ok {
		fmt.Println(raw.Type, comm.PID, comm.Name)
	}
	// Output: COMM 7 make
}

func ExampleOrder() {
	layout := record.NewLayout(binary.NativeEndian)
	if err := layout.Add(record.Attr{SampleType: record.SampleTime}, nil); err != nil {
		log.Fatal(err)
	}
	records := func(yield func(record.Raw, error) bool) {
		for _, time := range []uint64{10, 30, 20} {
			if !yield(layout.Encode(&record.Sample{Stamp: record.Stamp{Time: time}}, nil)) {
				return
			}
		}
	}

	var sample record.Sample // reused, so the loop allocates nothing
	for raw, err := range record.Order(records, layout) {
		if err == nil {
			err = layout.Sample(raw, &sample)
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(sample.Time)
	}
	// Output:
	// 10
	// 20
	// 30
}
